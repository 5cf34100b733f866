#include "cli/plan/rentals.h"

#include <boost/describe/class.hpp>

#include <filesystem>
#include <map>

#include "cli/plan/records.h"
#include "client/values.h"
#include "dispatch/plan_notice.h"
#include "os/host.h"
#include "os/text.h"
#include "view/layout.h"

namespace taskbag::cli {

namespace {

constexpr std::string_view key_prefix = "plan-rental/";
constexpr int tries_to_stop = 3;

struct Record {
  int version = 1;
  std::uint64_t run = 0;
  std::string type;
  std::string stop;  // Empty for the local provider.
};
BOOST_DESCRIBE_STRUCT(Record, (), (version, run, type, stop))

std::string key_of(const std::string& label) { return std::string(key_prefix) + label; }

void remove_log(const fleet::Source& source, const std::string& label) {
  std::error_code ignored;
  std::filesystem::remove(fleet::log_path(source, label), ignored);
}

pb::Values values_under(BagClient& bag, std::string_view prefix) {
  pb::Request request;
  request.set_list_values(std::string(prefix));
  return bag.call(std::move(request)).values();
}

// Their states, by name.
std::map<std::string, std::string> living_workers(BagClient& bag) {
  pb::Request request;
  request.mutable_list_workers();
  const pb::Reply reply = bag.call(std::move(request));
  const bool is_here = bag.host().address().access.empty();
  std::map<std::string, std::string> states;
  for (const pb::Workers::Worker& worker : reply.workers().workers()) {
    if (!is_here || os::may_be_alive(worker.holder().pid())) states[worker.holder().name()] = worker.state();
  }
  return states;
}

}  // namespace

std::string run_name(std::uint64_t run) { return fmt::format("plan-{:012x}", run >> 16U); }

Rentals::Rentals(net::Loop& loop, client::Session& session, fleet::Source source, Console& console)
    : session_(session), source_(std::move(source)), console_(console), provider_(make_provider(loop, source_)) {}

void Rentals::start(fleet::Order order, fleet::Done done) {
  const std::string label = order.label;
  pb::Request request = client::swap_value(
      key_of(label), 0, codec::encode(Record{.run = number(session_.id()), .type = order.type, .stop = source_.stop}));
  rentals_[label].order = std::move(order);
  ++unwritten_;
  session_.request(std::move(request), [this, label, done = std::move(done)](const pb::Reply& reply) {
    --unwritten_;
    launch(label, reply, done);
  });
}

void Rentals::launch(const std::string& label, const pb::Reply& recorded, const fleet::Done& done) {
  if (recorded.has_failure()) {
    rentals_.erase(label);
    return done({.failure = recorded.failure().message()});
  }
  if (!rentals_.contains(label)) return erase_record(label, recorded.number());
  Rental& rental = rentals_.at(label);
  rental.version = recorded.number();
  rental.is_starting = true;
  provider_->start(rental.order, [this, label, done](const fleet::Outcome& outcome) {
    rentals_.at(label).is_starting = false;
    rentals_.at(label).is_unwanted ? end(label, tries_to_stop) : done(outcome);
  });
}

void Rentals::stop(const std::string& label) {
  const auto found = rentals_.find(label);
  if (found == rentals_.end() || std::exchange(found->second.is_unwanted, true)) return;
  if (found->second.version == 0) {
    rentals_.erase(found);
  } else if (!found->second.is_starting) {
    end(label, tries_to_stop);
  } else {
    // The machine may cost money long before its start ends. It is stopped again then, in case this is too early.
    provider_->stop(found->second.order, [](const fleet::Outcome&) {});
  }
}

void Rentals::end(const std::string& label, int tries_left) {
  provider_->stop(rentals_.at(label).order, [this, label, tries_left](const fleet::Outcome& outcome) {
    if (!outcome.failure.empty() && tries_left > 1) return end(label, tries_left - 1);
    if (outcome.failure.empty()) {
      erase_record(label, rentals_.at(label).version);
      remove_log(source_, label);
    } else {
      has_left_any_ = true;
      console_.notice(
          fmt::format("The machine {} could not be stopped, and may still cost money: {}", label, outcome.failure));
    }
    rentals_.erase(label);
  });
}

void Rentals::erase_record(const std::string& label, std::uint64_t version) {
  ++unwritten_;
  session_.request(client::swap_value(key_of(label), version), [this](const pb::Reply&) { --unwritten_; });
}

bool release_leftovers(BagClient& bag, const fleet::Source& source, Console& console) {
  // A run joins before it writes anything, so the workers are listed last.
  const pb::Values notices = values_under(bag, dispatch::PlanNotice::key_prefix);
  const pb::Values records = values_under(bag, key_prefix);
  const std::map<std::string, std::string> living = living_workers(bag);
  std::size_t pending = 0;
  const auto erase = [&](const pb::Values& values, int index) {
    ++pending;
    bag.session().request(client::swap_value(values.keys(index), values.values(index).version()),
                          [&](const pb::Reply&) { --pending; });
  };
  std::vector<Record> left;
  left.reserve(records.keys().size());
  for (int index = 0; index < records.keys_size(); ++index)
    left.push_back(read_record<Record>(records.keys(index), records.values(index)));
  for (int index = 0; index < notices.keys_size(); ++index) {
    if (!living.contains(run_name(dispatch::PlanNotice::plan_in(notices.keys(index))))) erase(notices, index);
  }

  const auto local = fleet::local_provider(bag.loop(), source);
  const auto chosen = make_provider(bag.loop(), source);
  std::map<std::string, std::size_t> others;  // By their --stop.
  bool all_stopped = true;
  for (int index = 0; index < records.keys_size(); ++index) {
    const Record& record = left[index];
    if (const auto owner = living.find(run_name(record.run)); owner != living.end()) {
      if (owner->second != "away") continue;
      all_stopped = false;
      console.notice(fmt::format("The machine {} is still rented, since its run may come back. Try again in a minute.",
                                 records.keys(index).substr(key_prefix.size())));
      continue;
    }
    if (!record.stop.empty() && record.stop != source.stop) {
      ++others[record.stop];
      continue;
    }
    const fleet::Order order{.label = records.keys(index).substr(key_prefix.size()), .type = record.type};
    ++pending;
    (record.stop.empty() ? local : chosen)->stop(order, [&, index, label = order.label](const fleet::Outcome& outcome) {
      --pending;
      if (!outcome.failure.empty()) {
        all_stopped = false;
        return console.notice(fmt::format("The machine {} could not be stopped: {}", label, outcome.failure));
      }
      console.notice(fmt::format("Stopped the machine {}, which an earlier plan had left.", label));
      remove_log(source, label);
      erase(records, index);
    });
  }
  bag.loop().run_until([&] { return pending == 0; });
  for (const auto& [stop, count] : others) {
    console.notice(fmt::format("An earlier plan has left {} rented. Release with: {} --release --stop {}",
                               os::counted(count, "machine"), bag.hint("run"), shell_word(stop)));
  }
  return all_stopped && others.empty();
}

}  // namespace taskbag::cli
