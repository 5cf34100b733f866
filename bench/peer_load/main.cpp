// Does to Redis or Gearman what `taskbag bench queue` and `taskbag bench latency` do to taskbag, and prints the same
// JSON. It speaks each protocol directly, so that no client library holds the server back.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>
#include <vector>

#include "peer.h"

namespace taskbag::bench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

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
  std::ranges::sort(micros);
  const auto percentile = [&](std::size_t rank) { return micros.at(micros.size() * rank / 100); };
  fmt::print("{{\"p50_us\": {:.1f}, \"p99_us\": {:.1f}}}\n", percentile(50), percentile(99));
}

int run(const std::vector<std::string>& args) {
  if (args.size() != 7 || (args[0] != "queue" && args[0] != "latency") ||
      (args[1] != "redis" && args[1] != "gearman")) {
    fmt::print(stderr, "usage: peer_load queue|latency redis|gearman PORT|SOCKET TASKS SIZE WINDOW BACKLOG\n");
    return 2;
  }
  const Load load{std::stoll(args[3]), std::stoll(args[4]), std::stoll(args[5]), std::stoll(args[6])};
  const auto connect = args[1] == "redis" ? connect_to_redis : connect_to_gearman;
  const auto measure = args[0] == "queue" ? measure_throughput : measure_latency;
  measure(*connect(args[2], load), load);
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
