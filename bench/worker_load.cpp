// Plays many workers whose tasks only sleep, each on a connection of its own. Prints its counters five times a second,
// a line of JSON each, until it is stopped.

#include <fmt/core.h>

#include <cstdio>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "bag/resources.h"
#include "client/session.h"
#include "os/clock.h"
#include "worker/leases.h"

namespace {

using namespace taskbag;
using namespace std::chrono_literals;

struct Settings {
  Address address;
  std::size_t slots = 0;
  Duration task{};  // On average.
};

struct Counters {
  std::int64_t joins = 0;
  std::int64_t ended = 0;
  std::int64_t dropped = 0;  // Leases that the server has taken away.
};

class SleepingWorker {
 public:
  SleepingWorker(net::Loop& loop, const Settings& settings, Counters& counters, std::size_t number)
      : settings_(settings),
        counters_(counters),
        name_(fmt::format("sleeper-{}", number)),
        random_(number + 1),
        session_(loop, settings.address,
                 {.on_connect = [this] { join(); },
                  .on_push = [this](pb::Reply& reply) { obey(reply.orders()); },
                  .on_disconnect = [this] { is_joined_ = false; }},
                 pb::WORK),
        next_end_(loop, [this] { advance(); }) {
    random_.discard(2);  // Neighbouring seeds begin alike.
    session_.keep_alive();
  }

  bool is_joined() const { return is_joined_; }

  // A slot counts as busy until its task is due, so that this program's own delays count against the server.
  Duration busy(Duration now) const {
    Duration busy = started_work_;
    for (auto task = running_.upper_bound(now); task != running_.end(); ++task) busy -= task->first - now;
    return busy;
  }

 private:
  struct Task {
    worker::Ticket ticket = 0;
    pb::Attempt attempt;
    Time started{};
  };

  void join() {
    leases_.forget_returned();
    bag::Resources resources;
    resources.set(bag::Resources::cores, static_cast<std::int64_t>(settings_.slots));
    pb::Request request;
    request.mutable_join()->mutable_holder()->set_name(name_);
    *request.mutable_join()->mutable_holder()->mutable_resources() = resources.to_list();
    *request.mutable_join()->mutable_leases() = leases_.list();
    session_.request_here(std::move(request), [this](pb::Reply& reply) {
      is_joined_ = true;
      ++counters_.joins;
      drop(client::check(reply).outdated().tasks());
      pb::Request offer;
      offer.mutable_offer();
      session_.request_here(std::move(offer), client::check);
      advance();
    });
  }

  // A task that has ended is outdated too, if its report was taken and the answer lost.
  void drop(const google::protobuf::RepeatedPtrField<pb::Attempt>& attempts) {
    for (const worker::Ticket ticket : leases_.forget(attempts)) {
      counters_.dropped += static_cast<std::int64_t>(
          std::erase_if(running_, [&](const auto& entry) { return entry.second.ticket == ticket; }) +
          std::erase_if(waiting_, [&](const Task& task) { return task.ticket == ticket; }));
    }
  }

  void obey(const pb::Orders& orders) {
    drop(orders.drop());
    if (orders.revoke()) {
      for (const Task& task : std::exchange(waiting_, {})) leases_.give_back(task.ticket);
    }
    for (const pb::Assignment& order : orders.start())
      waiting_.push_back({leases_.add(order.attempt()), order.attempt()});
    advance();
  }

  void advance() {
    const Duration now = os::uptime();
    while (!running_.empty() && running_.begin()->first <= now) {
      note(running_.extract(running_.begin()).mapped(), pb::OK);
      ++counters_.ended;
    }
    for (; !waiting_.empty() && running_.size() < settings_.slots; waiting_.pop_front()) start(waiting_.front(), now);
    if (!running_.empty()) next_end_.within(running_.begin()->first - now);
    report();
  }

  // From half the average to one and a half. A slot's first is shorter, as if it had been under way.
  void start(Task task, Duration now) {
    const double part = std::uniform_real_distribution()(random_) + (started_++ < settings_.slots ? 0 : 0.5);
    const auto length = std::chrono::duration_cast<Duration>(part * settings_.task);
    started_work_ += length;
    task.started = os::now();
    note(task, pb::RUNNING);
    running_.emplace(now + length, std::move(task));
  }

  void note(const Task& task, pb::State state) {
    pb::Report::Event event;
    event.set_job(task.attempt.job());
    pb::Result& result = state == pb::RUNNING ? *event.mutable_started() : *event.mutable_ended();
    result.set_task(task.attempt.task());
    result.set_attempt(task.attempt.attempt());
    result.set_started(to_micros(task.started));
    if (state != pb::RUNNING) {
      result.set_state(state);
      result.set_exit(0);
      result.set_ended(to_micros(os::now()));
    }
    leases_.record(task.ticket, std::move(event));
  }

  void report() {
    if (!is_joined_ || !leases_.has_unreported() || std::exchange(is_reporting_, true)) return;
    pb::Request request;
    *request.mutable_report() = leases_.next_report();
    session_.request(std::move(request), [this](pb::Reply& reply) {
      client::check(reply);
      is_reporting_ = false;
      leases_.report_taken();
      report();
    });
  }

  const Settings& settings_;
  Counters& counters_;
  std::string name_;
  std::minstd_rand random_;
  client::Session session_;
  net::Timer next_end_;
  worker::Leases leases_;
  std::deque<Task> waiting_;
  std::multimap<Duration, Task> running_;  // By when they are due.
  std::size_t started_ = 0;
  Duration started_work_{};
  bool is_joined_ = false;
  bool is_reporting_ = false;
};

void print(const std::deque<SleepingWorker>& workers, const Counters& counters, Duration start) {
  const Duration now = os::uptime();
  Duration busy{};
  std::size_t joined = 0;
  for (const SleepingWorker& worker : workers) {
    busy += worker.busy(now);
    joined += worker.is_joined() ? 1 : 0;
  }
  fmt::print(R"({{"seconds": {}, "joined": {}, "joins": {}, "busy": {}, "ended": {}, "dropped": {}}})"
             "\n",
             to_seconds(now - start), joined, counters.joins, to_seconds(busy), counters.ended, counters.dropped);
  if (std::fflush(stdout) != 0) throw Error(ErrorCode::system, "Nobody reads the counters.");
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() != 5) {
    fmt::print(stderr, "usage: worker_load ACCESS_FILE WORKERS SLOTS TASK_MILLISECONDS\n");
    return 2;
  }
  const Settings settings{.address = {.access = words[1], .first_patience = 60s, .patience = 60s},
                          .slots = std::stoul(words[3]),
                          .task = std::chrono::milliseconds(std::stol(words[4]))};
  net::Loop loop;
  Counters counters;
  const Duration start = os::uptime();
  std::deque<SleepingWorker> workers;
  while (workers.size() < std::stoul(words[2])) workers.emplace_back(loop, settings, counters, workers.size());
  net::Timer next_line(loop, [&] {
    print(workers, counters, start);
    next_line.after(200ms);
  });
  next_line.after({});
  loop.run();
}
