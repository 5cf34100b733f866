#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "cli/command.h"
#include "cli/host.h"
#include "cli/rpc_load.h"
#include "client/session.h"
#include "os/clock.h"
#include "os/noise.h"
#include "os/text.h"
#include "taskbag/consumer.h"
#include "taskbag/producer.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

using namespace std::chrono_literals;

// The settings under which the peers are measured.
constexpr std::uint64_t most_unacknowledged = 4'000;
constexpr std::uint32_t most_unfinished = 16'000;

// Numbered tasks on a queue of their own, and the proof that each arrived once.
class Load {
 public:
  Load(const Arguments& arguments, std::int64_t default_tasks)
      : address(bag_address(arguments)),
        tasks(arguments.integer("--tasks", 1).value_or(default_tasks)),
        arrivals_(tasks) {
    const std::uint64_t size = arguments.size("--size").value_or(100);
    if (size > limits::payload_bytes) refuse("--size can be at most {}.", os::format_size(limits::payload_bytes));
    payload_.assign(size, 'x');
  }

  std::string_view payload(std::uint64_t number) {
    os::fill_numbered_noise(payload_, number);
    return payload_;
  }

  // One producer and one consumer keep the order, so a payload too short for its whole number is still checked.
  std::uint64_t arrive(const Message& message) {
    std::uint64_t number = arrived_++;
    std::memcpy(&number, message.payload.data(), std::min(message.payload.size(), sizeof number));
    if (number < tasks && message.payload.size() == payload_.size()) ++arrivals_[number];
    return number;
  }

  void check() const {
    if (const auto wrong = tasks - std::ranges::count(arrivals_, 1); wrong > 0) {
      throw Error(ErrorCode::system, fmt::format("{} did not arrive exactly once.", os::counted(wrong, "task")));
    }
  }

  const Address address;
  const std::string queue = fmt::format("bench-{}-{}", ::getpid(), to_micros(os::now()));
  const std::uint64_t tasks;

 private:
  std::string payload_;
  std::uint64_t arrived_ = 0;
  std::vector<std::uint8_t> arrivals_;
};

void purge(const Load& load) {
  net::Loop loop;
  pb::Request request;
  request.mutable_purge()->set_queue(load.queue);
  client::Session(loop, load.address).call(std::move(request));
}

double puts_per_second(Load& load) {
  Client client(load.address);
  Producer producer(client, load.queue);
  const Duration start = os::uptime();
  for (std::uint64_t task = 0; task < load.tasks; ++task) producer.put(load.payload(task));
  producer.flush();
  return static_cast<double>(load.tasks) / to_seconds(os::uptime() - start);
}

// Behind a backlog the consumer is held to the producer's pace, so that the backlog stays.
double tasks_per_second(Load& load, std::uint64_t backlog) {
  Client client(load.address);
  Producer producer(client, load.queue, {}, most_unacknowledged);
  for (std::uint64_t task = 0; task < backlog; ++task) producer.put(load.payload(task));
  producer.flush();

  const Duration start = os::uptime();
  std::atomic<std::uint64_t> allowed = backlog == 0 ? UINT64_MAX : 0;
  const auto handle = [&](const Message& message) {
    for (const std::uint64_t number = load.arrive(message); number >= allowed;) std::this_thread::sleep_for(200us);
  };
  Consumer consumer(load.address, load.queue, handle, {.prefetch = most_unfinished});
  const std::shared_ptr<void> release(nullptr, [&](void*) { allowed = UINT64_MAX; });
  std::uint64_t finished = 0;
  for (std::uint64_t task = 0; task < load.tasks; ++task) {
    if (backlog > 0) allowed.store(task, std::memory_order_relaxed);
    if (task - finished >= most_unfinished) finished = consumer.wait(task - most_unfinished + 1);
    producer.put(load.payload(backlog + task));
  }
  if (backlog > 0) allowed = load.tasks;
  producer.flush();
  consumer.wait(load.tasks);
  const Duration time = os::uptime() - start;
  consumer.stop();
  return static_cast<double>(load.tasks) / to_seconds(time);
}

std::vector<Duration> sorted_latencies(Load& load) {
  std::vector<Duration> sent(load.tasks);
  std::vector<Duration> latencies(load.tasks);
  Client client(load.address);
  Producer producer(client, load.queue);
  Consumer consumer(load.address, load.queue, [&](const Message& message) {
    const Duration now = os::uptime();
    latencies.at(load.arrive(message)) = now;
  });
  for (std::uint64_t task = 0; task < load.tasks; ++task) {
    sent[task] = os::uptime();
    producer.put(load.payload(task));
    consumer.wait(task + 1);
    producer.flush();
    std::this_thread::sleep_for(1ms);
  }
  std::ranges::transform(latencies, sent, latencies.begin(), std::minus());
  std::ranges::sort(latencies);
  return latencies;
}

Exit run(const Arguments& arguments, Console& console) {
  const std::string kind = arguments.choice("KIND", {"queue", "put", "latency", "rpc"});
  if (kind == "rpc") return measure_calls(arguments, console);
  const bool is_latency = kind == "latency";
  Load load(arguments, is_latency ? 1'000 : 1'000'000);
  Json figures = Json::object().set("tasks", load.tasks);
  std::string words;
  if (is_latency) {
    const std::vector<Duration> latencies = sorted_latencies(load);
    const std::int64_t median = latencies[load.tasks / 2].count();
    const std::int64_t high = latencies[load.tasks * 99 / 100].count();
    figures.set("p50_us", median).set("p99_us", high);
    words = fmt::format("Submit to worker: {} µs at the median, and {} µs at the 99th percentile\n", median, high);
  } else if (kind == "put") {
    const double rate = puts_per_second(load);
    purge(load);
    console.out(arguments.json() ? figures.set("tasks_per_s", rate).line()
                                 : os::counted(static_cast<std::uint64_t>(rate), "durable put") + " a second\n");
    return Exit::ok;
  } else {
    const std::uint64_t backlog = arguments.integer("--backlog", 0).value_or(0);
    const double rate = tasks_per_second(load, backlog);
    if (backlog > 0) purge(load);
    figures.set("tasks_per_s", rate);
    words = os::counted(static_cast<std::uint64_t>(rate), "durable life cycle") + " a second\n";
  }
  load.check();
  console.out(arguments.json() ? figures.line() : words);
  return Exit::ok;
}

}  // namespace

Command bench_command() {
  return {"bench",
          "Measure a running server through the C++ library",
          {{"KIND", "queue|put|latency|rpc",
            "Life cycles or puts a second; the time from submit to worker; or remote calls"},
           {"--tasks", "N", "How many (default: 1000000, or 1000 for latency)"},
           {"--size", "BYTES", "Of each payload: its number, then random bytes (default: 100)"},
           {"--backlog", "N", "For queue: keep this many more tasks waiting throughout"},
           {"--calls", "N", "For rpc: how many to pipeline (default: 1000000)"},
           {"--window", "N", "For rpc: how many are open at once (default: 4000)"},
           {"--threads", "N", "For rpc: this many blocking callers, in place of the window"},
           {"--queues", "N", "For rpc: spread the calls over this many queues"}},
          R"(
  taskbag bench queue --tasks 2000000 --size 100 --json
  taskbag bench latency
  taskbag bench rpc --calls 2000000 --size 100 --json)",
          run};
}

}  // namespace taskbag::cli
