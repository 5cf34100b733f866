#include "fleet/keeper.h"

#include <unistd.h>

#include <algorithm>

#include "client/location.h"
#include "fleet/errands.h"
#include "os/clock.h"

namespace taskbag::fleet {

namespace {

using namespace std::chrono_literals;

constexpr Duration pause_after_error = 2s;
constexpr Duration pause_while_tasks_wait = 2s;  // Time alone can make a worker unfit for them.

struct Dismissed {};

class Rounds {
 public:
  Rounds(net::Loop& loop, const Keeper::Options& options)
      : loop_(loop),
        options_(options),
        session_(
            loop, options.address,
            {.on_connect = [this] { subscribe(); }, .on_push = [this](pb::Reply& reply) { hear(reply.changes()); }}),
        alarm_(loop, [this] { is_due_ = true; }) {}

  [[noreturn]] void run() {
    for (Duration pause{};;) {
      try {
        rest(pause);
        loop_.run_until([&] { return std::exchange(is_due_, false); });
        const Duration start = os::uptime();
        make_round();
        pause = std::min<Duration>(2 * (os::uptime() - start), 1s);
      } catch (const std::exception& error) {
        tell(std::string("The fleets are not being kept. ") + error.what());
        pause = pause_after_error;
        is_due_ = true;
      }
    }
  }

 private:
  void subscribe() {
    pb::Request request;
    request.mutable_subscribe();
    session_.request_here(std::move(request));
    is_due_ = true;
  }

  void hear(const pb::Changes& changes) {
    is_due_ |= changes.values() || (!errands_.empty() && (changes.workers() || !changes.jobs().empty()));
  }

  void rest(Duration time) {
    bool is_over = false;
    net::Timer timer(loop_, [&] { is_over = true; });
    timer.after(time);
    loop_.run_until([&] { return is_over; });
  }

  void tell(const std::string& text) {
    if (std::exchange(last_told_, text) != text) options_.on_notice(text);
  }

  Workers list_workers() {
    pb::Request request;
    request.mutable_list_workers();
    const pb::Reply reply = session_.call(std::move(request));
    Workers workers;
    for (const pb::Workers::Worker& worker : reply.workers().workers()) {
      const std::string& label = worker.holder().allocation();
      if (!label.empty() && (worker.state() != "away" || !workers.contains(label))) workers[label] = worker;
    }
    return workers;
  }

  std::vector<Stored> fleets_in_charge() {
    std::vector<Stored> fleets = read_fleets(session_, [this](const std::string& text) { tell(text); });
    std::erase_if(fleets, [&](const Stored& stored) { return options_.only_removes && !stored.fleet.is_removed; });
    std::erase_if(errands_, [&](const auto& entry) {
      return std::ranges::none_of(fleets, [&](const Stored& stored) { return stored.fleet.id == entry.first; });
    });
    for (const auto& [fleet, version] : fleets)
      errands_.try_emplace(fleet.id, loop_, fleet.source, [this] { is_due_ = true; });
    return fleets;
  }

  void make_round() {
    const std::vector<Stored> before = fleets_in_charge();
    if (before.empty()) return;
    // Workers first: one that joins in between is then still counted as coming, and not as coming and full.
    const Workers workers = list_workers();
    pb::Request request;
    request.mutable_demand();
    std::vector<Want> wants = wants_of(session_.call(std::move(request)).demand());
    if (!wants.empty()) alarm_.within(pause_while_tasks_wait);

    const Time now = os::now();
    std::vector<Stored> fleets = before;
    std::vector<std::vector<std::string>> gone;
    for (auto& [fleet, version] : fleets) {
      gone.push_back(review(fleet, errands_.at(fleet.id).news(), workers, now));
      count_supply(fleet, workers, wants, now);
    }
    for (std::size_t i = 0; i < fleets.size(); ++i) {
      Fleet& fleet = fleets[i].fleet;
      const bool is_cut_off = !fleet.source.access.empty() && !options_.has_port && !fleet.is_removed;
      fleet.refusal =
          is_cut_off ? "starts nothing, since no worker could reach this server. Start it with --listen" : "";
      const auto added = is_cut_off || fleet.is_removed ? std::vector<Allocation>() : grow(fleet, workers, wants, now);
      if (encode(fleet) != encode(before[i].fleet) && !store(session_, fleets[i])) {
        is_due_ = true;
        continue;
      }
      for (const Allocation& allocation : added) errands_.at(fleet.id).start(fleet, allocation);
      for (const std::string& label : gone[i]) ::unlink(log_path(fleet.source, label).c_str());
      if (fleet.failed_at != before[i].fleet.failed_at) tell(fleet.note());
      drain(fleet, workers);
      follow_up(fleets[i]);
    }
  }

  void drain(const Fleet& fleet, const Workers& workers) {
    for (const Allocation& allocation : fleet.allocations) {
      if (allocation.state != Allocation::State::draining) continue;
      const pb::Workers::Worker& worker = workers.at(fleet.label(allocation));
      if (worker.state() == "draining") continue;
      pb::Request request;
      request.set_drain(worker.holder().name());
      session_.request_here(std::move(request), [](const pb::Reply&) {});  // If it fails, the next round asks again.
    }
  }

  void follow_up(const Stored& stored) {
    const Fleet& fleet = stored.fleet;
    const Time now = os::now();
    if (const auto pause = errands_.at(fleet.id).run(fleet, now)) alarm_.within(*pause);
    if (from_micros(fleet.retry_at) > now) alarm_.within(from_micros(fleet.retry_at) - now);
    if (!fleet.is_removed || !fleet.allocations.empty()) return post_note(session_, fleet.name, fleet.note());
    ::rmdir(fleet.source.logs.c_str());
    if (!erase(session_, stored)) is_due_ = true;
  }

  net::Loop& loop_;
  const Keeper::Options& options_;
  bool is_due_ = false;
  std::string last_told_;
  client::Session session_;
  net::Timer alarm_;
  std::map<std::uint64_t, Errands> errands_;  // By the fleet's id.
};

}  // namespace

Keeper::Keeper(Options options) : options_(std::move(options)), thread_([this] { run(); }) {}

Keeper::~Keeper() {
  loop_.post([] { throw Dismissed(); });  // It ends whichever wait the thread is in.
  thread_.join();
}

void Keeper::run() {
  Options options = options_;
  options.address = client::with_steady_patience(options.address, forever);
  try {
    Rounds(loop_, options).run();
  } catch (const Dismissed&) {
    return;
  }
}

}  // namespace taskbag::fleet
