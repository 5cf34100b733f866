#include "cli/rpc_load.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <future>

#include "cli/host.h"
#include "os/clock.h"
#include "os/noise.h"
#include "os/text.h"
#include "taskbag/limits.h"
#include "taskbag/rpc.h"
#include "view/json.h"

namespace taskbag::cli {

namespace {

constexpr std::uint64_t serial_calls = 5'000;

struct Echo {
  virtual ~Echo() = default;
  virtual std::string echo(std::string bytes) = 0;
};
TASKBAG_INTERFACE(Echo, echo)

struct Wall final : Echo {
  std::string echo(std::string bytes) override { return bytes; }
};

class Load {
 public:
  Load(const Address& address, std::size_t size, std::size_t queues) : size_(size) {
    const rpc::Client client(address);
    std::vector<rpc::Service> services;
    for (std::size_t i = 0; i < queues; ++i) {
      const std::string queue = fmt::format("bench-{}-{}", ::getpid(), i);
      services.emplace_back(wall_, queue);
      proxies_.emplace_back(client, rpc::ProxyOptions{.queue = queue});
    }
    // On RabbitMQ each run would leave its queues for durable calls behind.
    server_.emplace(std::move(services), rpc::transport(address),
                    rpc::ServerOptions{.takes_durable_calls = address.broker.empty()});
    pipeline(queues, 1);
  }

  void pipeline(std::uint64_t calls, std::size_t window) {
    std::deque<Future<std::string>> open;
    for (std::uint64_t sent = 0, answered = 0; answered < calls; open.pop_front()) {
      for (; sent < calls && open.size() < window; ++sent) open.push_back(rpc::async(proxy(sent)).echo(payload(sent)));
      check(open.front().get(), answered++);
    }
  }

  void call_from_threads(std::uint64_t calls, std::uint64_t threads) {
    std::vector<std::future<void>> callers;
    callers.reserve(threads);
    for (std::uint64_t first = 0; first < threads; ++first) {
      callers.push_back(std::async(std::launch::async, [=, this] {
        for (std::uint64_t number = first; number < calls; number += threads) call(number);
      }));
    }
    for (std::future<void>& caller : callers) caller.get();
  }

  std::vector<Duration> sorted_latencies(std::uint64_t calls) {
    std::vector<Duration> latencies(calls);
    for (std::uint64_t number = 0; number < calls; ++number) {
      const Duration start = os::uptime();
      call(number);
      latencies[number] = os::uptime() - start;
    }
    std::ranges::sort(latencies);
    return latencies;
  }

 private:
  rpc::Proxy<Echo>& proxy(std::uint64_t number) { return proxies_[number % proxies_.size()]; }
  void call(std::uint64_t number) { check(proxy(number).echo(payload(number)), number); }

  std::string payload(std::uint64_t number) const {
    std::string bytes(size_, '\0');
    os::fill_numbered_noise(bytes, number);
    return bytes;
  }

  void check(std::string_view answer, std::uint64_t number) const {
    const std::string_view start(reinterpret_cast<const char*>(&number), std::min(size_, sizeof number));
    if (answer.size() == size_ && answer.starts_with(start)) return;
    throw Error(ErrorCode::system, fmt::format("Call {} got another's answer.", number));
  }

  std::size_t size_;
  Wall wall_;
  std::optional<rpc::Server> server_;
  std::deque<rpc::Proxy<Echo>> proxies_;
};

}  // namespace

Exit measure_calls(const Arguments& arguments, Console& console) {
  const std::uint64_t calls = arguments.integer("--calls", 1).value_or(1'000'000);
  const std::uint64_t size = arguments.size("--size").value_or(100);
  const auto threads = arguments.integer("--threads", 1, 4096);
  const auto window = arguments.integer("--window", 1, limits::open_calls).value_or(4000);
  if (size > limits::payload_bytes / 2) refuse("--size can be at most {}.", os::format_size(limits::payload_bytes / 2));
  Load load(bag_address(arguments), size, arguments.integer("--queues", 1, 100'000).value_or(1));

  const Duration start = os::uptime();
  threads ? load.call_from_threads(calls, *threads)
          : load.pipeline(calls, std::min<std::uint64_t>(window, limits::relayed_bytes / 2 / (size + 1)));
  const double rate = static_cast<double>(calls) / to_seconds(os::uptime() - start);
  const std::vector<Duration> latencies = load.sorted_latencies(std::min(calls / 10 + 1, serial_calls));
  const std::int64_t median = latencies[latencies.size() / 2].count();
  const std::int64_t high = latencies[latencies.size() * 99 / 100].count();

  Json figures = Json::object().set("calls", calls).set("calls_per_s", rate);
  figures.set("serial_p50_us", median).set("serial_p99_us", high);
  console.out(arguments.json() ? figures.line()
                               : fmt::format("{} a second. One at a time: {} µs at the median, and {} µs at the 99th "
                                             "percentile\n",
                                             os::counted(static_cast<std::uint64_t>(rate), "call"), median, high));
  return Exit::ok;
}

}  // namespace taskbag::cli
