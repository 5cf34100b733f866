// Does to a peer what `taskbag bench queue`, `latency` and `rpc` do to taskbag, and prints the same JSON.
// It speaks each protocol directly, so that no client library holds the server back.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <exception>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

#include "echo.h"
#include "peer.h"

namespace taskbag::bench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

double percentile(std::vector<double> samples, std::size_t rank) {
  std::ranges::sort(samples);
  return samples.at(samples.size() * rank / 100);
}

void measure_throughput(Peer& peer, const Load& load) {
  const Progress& progress = peer.progress();
  while (progress.accepted < load.backlog) {
    if (progress.accepted == progress.submitted) peer.submit(std::min(load.window, load.backlog - progress.submitted));
    peer.exchange();
  }
  const auto start = Clock::now();
  const std::int64_t total = load.backlog + load.tasks;
  peer.start_worker();
  while (progress.finished < load.tasks || progress.accepted < total) {
    const std::int64_t unacknowledged = progress.submitted - progress.accepted;
    const std::int64_t unfinished = progress.submitted - load.backlog - progress.finished;
    const std::int64_t room = std::min(load.window - unacknowledged, 4 * load.window - unfinished);
    const std::int64_t batch = std::min(room, total - progress.submitted);
    if (batch > 0 && room >= load.window / 4) peer.submit(batch);  // A small batch would waste a sync.
    peer.exchange();
  }
  fmt::print("{{\"tasks_per_s\": {:.0f}}}\n", static_cast<double>(load.tasks) / seconds_since(start));
}

void measure_latency(Peer& peer, const Load& load) {
  const Progress& progress = peer.progress();
  std::vector<double> micros;
  peer.start_worker();
  while (progress.submitted < load.tasks) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const auto start = Clock::now();
    peer.submit(1);
    while (progress.delivered < progress.submitted) peer.exchange();
    micros.push_back(seconds_since(start) * 1e6);
    while (std::min(progress.accepted, progress.finished) < progress.submitted) peer.exchange();
  }
  fmt::print("{{\"p50_us\": {:.1f}, \"p99_us\": {:.1f}}}\n", percentile(micros, 50), percentile(micros, 99));
}

// Pipelined calls, and then some one at a time.
void measure_calls(Echo& echo, const Load& load) {
  if (load.tasks < 1 || load.window < 1) throw std::invalid_argument("CALLS and WINDOW must be at least 1.");
  const Progress& progress = echo.progress();
  const auto start = Clock::now();
  while (progress.finished < load.tasks) {
    const std::int64_t room = load.window - (progress.submitted - progress.finished);
    if (room >= load.window / 4) echo.submit(std::min(room, load.tasks - progress.submitted));
    echo.exchange();
  }
  const double rate = static_cast<double>(load.tasks) / seconds_since(start);
  std::vector<double> micros(static_cast<std::size_t>(std::clamp<std::int64_t>(load.tasks / 10, 1, 2'000)));
  for (double& round_trip : micros) {
    const auto sent = Clock::now();
    echo.submit(1);
    while (progress.finished < progress.submitted) echo.exchange();
    round_trip = seconds_since(sent) * 1e6;
  }
  fmt::print("{{\"calls_per_s\": {:.0f}, \"serial_p50_us\": {:.1f}, \"serial_p99_us\": {:.1f}}}\n", rate,
             percentile(micros, 50), percentile(micros, 99));
}

// The client is connected to a follower. A submit may be lost with the leader, so a new one follows every 5 ms.
void measure_failover(Peer& peer, pid_t leader) {
  using namespace std::chrono_literals;
  constexpr std::int64_t warm_up = 100;
  if (leader <= 1) throw std::invalid_argument("PID must be that of the leader's process.");
  const Progress& progress = peer.progress();
  peer.submit(warm_up);
  while (progress.accepted < warm_up) peer.exchange();
  const auto start = Clock::now();
  if (::kill(leader, SIGKILL) != 0) os::throw_errno("Cannot kill the leader");
  // The first waits a moment, so that the dying leader cannot be the one to confirm it.
  for (auto due = start + 2ms; progress.accepted == warm_up; peer.exchange_within(1ms)) {
    if (Clock::now() < due) continue;
    if (due > start + 1min) throw std::runtime_error("The peer has confirmed nothing in a minute.");
    peer.submit(1);
    due += 5ms;
  }
  fmt::print("{{\"seconds\": {:.4f}}}\n", seconds_since(start));
}

int run(const std::vector<std::string>& args) {
  const std::map<std::string, decltype(&connect_to_redis)> peers{
      {"redis", connect_to_redis}, {"gearman", connect_to_gearman}, {"rabbitmq", connect_to_rabbitmq}};
  if (args.size() == 5 && args[0] == "failover" && args[1] == "rabbitmq") {
    measure_failover(*connect_to_rabbitmq(args[2], {.size = std::stoll(args[3])}), std::stoi(args[4]));
    return 0;
  }
  const bool is_nats = args.size() == 7 && args[1] == "nats";
  if ((is_nats || (args.size() == 6 && args[1] == "rabbitmq")) && args[0] == "rpc") {
    const Load load{std::stoll(args[3]), std::stoll(args[4]), std::stoll(args[5])};
    const auto echo =
        is_nats ? echo_through_nats(args[2], load, std::stoll(args[6])) : echo_through_rabbitmq(args[2], load);
    measure_calls(*echo, load);
    return 0;
  }
  if (args.size() != 7 || (args[0] != "queue" && args[0] != "latency") || !peers.contains(args[1])) {
    fmt::print(stderr,
               "usage: peer_load queue|latency redis|gearman PORT|SOCKET TASKS SIZE WINDOW BACKLOG\n"
               "       peer_load queue|latency rabbitmq PORT/QUEUE TASKS SIZE WINDOW 0\n"
               "       peer_load rpc nats PORT CALLS SIZE WINDOW SUBJECTS\n"
               "       peer_load rpc rabbitmq PORT CALLS SIZE WINDOW\n"
               "       peer_load failover rabbitmq PORT/QUEUE SIZE PID\n");
    return 2;
  }
  const Load load{std::stoll(args[3]), std::stoll(args[4]), std::stoll(args[5]), std::stoll(args[6])};
  const auto measure = args[0] == "queue" ? measure_throughput : measure_latency;
  measure(*peers.at(args[1])(args[2], load), load);
  return 0;
}

}  // namespace
}  // namespace taskbag::bench

int main(int argc, char** argv) {
  try {
    return taskbag::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "peer_load: {}\n", error.what());
    return 1;
  }
}
