#include "cli/plan/steward.h"

#include <algorithm>
#include <cmath>

#include "cli/interruptions.h"
#include "client/location.h"
#include "client/values.h"
#include "os/clock.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

pb::Request notice_swap(std::uint64_t run, std::uint64_t version, const dispatch::PlanNotice* notice) {
  return client::swap_value(dispatch::PlanNotice::key(run), version, notice != nullptr ? notice->encode() : "");
}

}  // namespace

Steward::Steward(BagClient& bag, Console& console, const fleet::Source& source, SavedPlan plan,
                 const std::vector<NewJob>& jobs, Hires::Terms terms, Spending spending)
    : bag_(bag),
      console_(console),
      scale_(terms.scale),
      session_(loop_, client::with_steady_patience(bag.host().address(), Address().patience),
               {.on_connect = [this] { connect(); }, .on_push = [this](const pb::Reply& push) { receive(push); }}),
      rentals_(loop_, session_, source, console),
      spending_(std::move(spending)),
      hires_(std::move(plan), jobs, terms,
             {.start = [this](std::size_t machine) { start(machine); },
              .drain = [this](std::size_t machine) { drain(machine); },
              .stop = [this](std::size_t machine) { rentals_.stop(label(machine)); },
              .tell = [this](const std::string& text) { tell(text); }}),
      alarm_(loop_, [this] { decide(); }),
      job_count_(jobs.size()),
      notice_{.pace = terms.is_replay ? terms.scale : 0} {
  session_.keep_alive();
  notice_version_ = session_.call(notice_swap(run(), 0, &notice_)).number();
  thread_ = std::thread([this] { serve(); });
}

void Steward::begin(std::uint64_t first_job, Duration origin) {
  loop_.post([this, first_job, origin] {
    origin_ = origin;
    while (ids_.size() < job_count_) ids_.push_back(first_job + ids_.size());
    decide();
    watch();
  });
}

void Steward::finish(bool is_all_ok) {
  if (!thread_.joinable()) return;
  loop_.post([this, is_all_ok] {
    is_over_ = true;
    is_all_ok_ = is_all_ok;
  });
  thread_.join();
}

// Whatever goes wrong with the bag, the machines are stopped.
void Steward::serve() {
  const auto run_until = [this](const std::function<bool()>& done) {
    try {
      loop_.run_until(done);
    } catch (const std::exception&) {
      if (!std::exchange(is_over_, true))
        bag_.loop().post([failure = std::current_exception()] { std::rethrow_exception(failure); });
    }
  };
  run_until([&] { return is_over_; });
  hires_.release_all(now());
  while (!rentals_.all_stopped()) run_until([&] { return rentals_.all_stopped(); });

  // Records that stay behind are harmless, and the next run removes them.
  bool is_erased = false;
  bool is_late = false;
  net::Timer limit(loop_, [&] { is_late = true; });
  limit.after(5s);
  if (!session_.connected()) return;
  spending_.record(session_, is_all_ok_ ? std::nullopt : std::optional(hires_.money()));
  session_.request(notice_swap(run(), notice_version_, nullptr), [&](const pb::Reply&) { is_erased = true; });
  run_until([&] { return is_late || (is_erased && rentals_.is_on_record() && spending_.is_on_record()); });
}

void Steward::connect() {
  pb::Request join;
  join.mutable_join()->mutable_holder()->set_name(run_name(run()));
  join.mutable_join()->mutable_holder()->set_is_private(true);
  session_.request_here(std::move(join), [](pb::Reply& reply) { client::check(reply); });
  pb::Request subscribe;
  subscribe.mutable_subscribe();
  session_.request_here(std::move(subscribe));
  watch();
  list_workers();
}

void Steward::watch() {
  for (const std::uint64_t job : ids_) {
    pb::Request request;
    request.mutable_watch()->set_job(job);
    request.mutable_watch()->set_tasks(true);
    session_.request_here(std::move(request));
  }
}

void Steward::receive(const pb::Reply& push) {
  if (push.changes().workers()) list_workers();
  if (!push.has_progress()) return;
  hires_.note_progress(push.progress().job().id() - ids_.front(), push.progress());
  decide();
}

void Steward::list_workers() {
  pb::Request request;
  request.mutable_list_workers();
  session_.request_here(std::move(request), [this](pb::Reply& reply) {
    client::check(reply);
    std::set<std::size_t> present;
    for (const pb::Workers::Worker& worker : reply.workers().workers()) {
      if (worker.holder().plan() == run()) present.insert(worker.holder().machine() - 1);
    }
    if (is_over_) return;
    hires_.note_workers(present, now());
    decide();
  });
}

void Steward::decide() {
  if (is_over_ || ids_.empty()) return;
  const planner::Millis next = hires_.decide(now());
  constexpr double longest_sleep = 3.6e9;
  const double micros =
      (static_cast<double>(next) * scale_ * 1000) - static_cast<double>((os::uptime() - origin_).count());
  alarm_.after(Duration(std::llround(std::clamp(micros + 1, 0.0, longest_sleep))));
  spending_.record(session_, hires_.money());
  publish();
  if (hires_.halt().empty()) return;
  // What runs may finish on the machines that are paid for.
  if (!std::exchange(has_drained_jobs_, true)) cancel_jobs(session_, ids_, true);
  if (!hires_.any_is_rented() && !std::exchange(has_stopped_jobs_, true)) cancel_jobs(session_, ids_, false);
}

void Steward::publish() {
  if (is_publishing_ || is_over_ || notice_.given_up.size() == hires_.given_up().size()) return;
  is_publishing_ = true;
  notice_.given_up = hires_.given_up();
  session_.request(notice_swap(run(), notice_version_, &notice_), [this](pb::Reply& reply) {
    client::check(reply);
    notice_version_ = reply.number();
    is_publishing_ = false;
    publish();
  });
}

void Steward::start(std::size_t machine) {
  const planner::MachineType& type = hires_.type_of(machine);
  fleet::Order order{.label = label(machine),
                     .type = type.name,
                     .worker_arguments = {"--plan", std::to_string(run()), "--machine", std::to_string(machine + 1)}};
  order.size.set(bag::Resources::cores, type.cores);
  order.size.set(bag::Resources::memory, static_cast<std::int64_t>(type.memory));
  for (const auto& [name, amount] : type.extras) {
    if (name == bag::Resources::gpus) {
      order.size.set(name, static_cast<std::int64_t>(amount));
    } else if (amount > 0) {
      order.worker_arguments.push_back(fmt::format("--resource={}={}", name, amount));
    }
  }
  rentals_.start(std::move(order), [this, machine](const fleet::Outcome& outcome) {
    if (outcome.failure.empty()) return;
    hires_.note_failed_start(machine, outcome.failure, outcome.timed_out, now());
    decide();
  });
}

void Steward::drain(std::size_t machine) {
  pb::Request request;
  request.set_drain(label(machine));
  session_.request(std::move(request), [](const pb::Reply&) {});  // If it has gone already, the next list says so.
}

// Standard error may be a stuck pipe too.
void Steward::tell(std::string text) {
  bag_.loop().post([&console = console_, text = std::move(text)] { console.notice(text); });
}

std::string Steward::label(std::size_t machine) const { return fmt::format("{}-{}", run_name(run()), machine); }

planner::Millis Steward::now() const {
  return static_cast<planner::Millis>(to_seconds(os::uptime() - origin_) * 1000 / scale_);
}

}  // namespace taskbag::cli
