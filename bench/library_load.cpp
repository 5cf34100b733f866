// Uses one feature of the public library on the bag in ./.taskbag, for `./dev bench wide` to time.

#include <algorithm>
#include <atomic>
#include <iostream>
#include <map>
#include <thread>

#include "os/noise.h"
#include "taskbag/http.h"
#include "taskbag/rpc.h"
#include "taskbag/taskbag.h"

namespace wide {

struct Echo {
  virtual ~Echo() = default;
  virtual std::string echo(std::string text) = 0;
};
TASKBAG_INTERFACE(Echo, echo)

}  // namespace wide

namespace {

using namespace std::chrono_literals;
using namespace taskbag;

constexpr const char* queue = "q";

struct Load {
  std::string payload(std::uint64_t number) const {
    std::string bytes(std::stoul(argument), '\0');
    os::fill_numbered_noise(bytes, number);
    return bytes;
  }

  std::uint64_t count = 0;
  std::string argument;  // The size of a payload, or a URL.
  Client client;
};

void expect(bool is_right) {
  if (!is_right) throw Error(ErrorCode::system, "The library gave a wrong result.");
}

void fill(Load& load, const PutOptions& options) {
  Producer producer(load.client, queue, options);
  for (std::uint64_t task = 0; task < load.count; ++task) producer.put(load.payload(task));
  producer.flush();
}

void produce(Load& load) { fill(load, {}); }

void ignore(const Message& /*task*/) {}

void consume(Load& load) { Consumer({}, queue, ignore).wait(load.count); }

void list(Load& load) { expect(load.client.list(queue).size() == load.count); }

void take_many(Load& load) {
  for (std::uint64_t left = load.count; left > 0;) {
    std::vector<Task> tasks = load.client.take_many(queue, std::min<std::uint64_t>(left, 1000));
    left -= tasks.size();
    load.client.finish(tasks);
  }
}

void one_at_a_time(Load& load) {
  Queue<std::string> typed(load.client, "typed");
  for (std::uint64_t task = 0; task < load.count; ++task) {
    typed.put(load.payload(task));
    if (auto taken = typed.take()) taken->finish();
  }
}

// Only a task's results can give each of many tasks a queue or options of its own in one step.
void scatter(Load& load, const std::function<void(Results&, std::uint64_t)>& put) {
  for (std::uint64_t next = 0; next < load.count;) {
    Results results;
    for (const std::uint64_t end = std::min(next + 1000, load.count); next < end; ++next) put(results, next);
    load.client.put("seed", "");
    if (auto seed = load.client.take("seed")) seed->finish(results);
  }
}

std::string nth_queue(std::uint64_t number) { return number == 0 ? queue : "tenant-" + std::to_string(number); }

void put_on_many_queues(Load& load) {
  scatter(load, [&](Results& results, std::uint64_t task) { results.put(nth_queue(task), load.payload(task)); });
}

void consume_many_queues(Load& load) {
  Consumer consumer({}, queue, ignore);
  for (std::uint64_t number = 1; number < load.count; ++number) consumer.also(nth_queue(number));
  consumer.wait(load.count);
}

void put_with_priorities(Load& load) {
  scatter(load, [&](Results& results, std::uint64_t task) {
    results.put(queue, load.payload(task), {.priority = static_cast<int>(task * 7919 % load.count)});
  });
}

void put_with_times(Load& load, Duration soonest, Duration spread) {
  const Time first = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()) + soonest;
  scatter(load, [&](Results& results, std::uint64_t task) {
    const Time start = first + spread * static_cast<int>(task * 7919 % load.count) / static_cast<int>(load.count);
    results.put(queue, load.payload(task), {.start_at = start, .expires_at = start + 1h});
  });
}

void fail_all(Load& load) {
  fill(load, {.retries = 0});
  std::atomic<std::uint64_t> failed = 0;
  Consumer consumer({}, queue, [&](const Message&) {
    ++failed;
    throw std::runtime_error("out of stock");
  });
  while (failed < load.count) std::this_thread::sleep_for(1ms);
}

void consume_beside_a_slow_one(Load& load) {
  std::atomic<std::uint64_t> handled = 0;
  const Consumer slow({}, queue, [&](const Message&) {
    std::this_thread::sleep_for(20ms);
    ++handled;
  });
  const Consumer fast({}, queue, [&](const Message&) { ++handled; });
  produce(load);
  while (handled < load.count) std::this_thread::sleep_for(1ms);
}

void master(Load& load) {
  const Consumer worker = Queue<std::string>(load.client, queue).consume([](std::string text) { return text; });
  Master<std::string, std::string> master(load.client, queue);
  for (std::uint64_t task = 0; task < load.count; ++task) master.submit(load.payload(task));
  for (auto& [id, answer] : master.results()) expect(answer.value().size() == std::stoul(load.argument));
}

void serve(Load& /*load*/) {
  struct Wall final : wide::Echo {
    std::string echo(std::string text) override { return text; }
  } wall;
  rpc::Server(wall).wait();
}

void call_durably(Load& load) {
  rpc::Client client;
  rpc::Proxy<wide::Echo> proxy(client);
  for (std::uint64_t call = 0; call < load.count; ++call) {
    const std::string text = load.payload(call);
    expect(client.collect<std::string>(rpc::durable(proxy).echo(text)) == text);
  }
}

void fetch(Load& load) {
  HttpJobs jobs;
  const JobId job = jobs.submit(std::vector<HttpCall>(load.count, {.url = load.argument}));
  expect(std::ranges::all_of(jobs.replies(job), &HttpReply::ok));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string_view, void (*)(Load&)> kinds{
      {"produce", produce},
      {"consume", consume},
      {"list", list},
      {"take-many", take_many},
      {"one-at-a-time", one_at_a_time},
      {"put-on-many-queues", put_on_many_queues},
      {"consume-many-queues", consume_many_queues},
      {"put-with-priorities", put_with_priorities},
      {"put-for-tomorrow", [](Load& load) { put_with_times(load, 24h, 1h); }},
      {"put-for-soon", [](Load& load) { put_with_times(load, 500ms, 500ms); }},
      {"fail-all", fail_all},
      {"consume-beside-a-slow-one", consume_beside_a_slow_one},
      {"master", master},
      {"serve", serve},
      {"call-durably", call_durably},
      {"fetch", fetch}};
  if (argc != 4 || !kinds.contains(argv[1])) {
    std::cerr << "usage: library_load KIND COUNT BYTES|URL\n";
    return 2;
  }
  Load load{std::stoul(argv[2]), argv[3], Client()};
  kinds.at(argv[1])(load);
} catch (const std::exception& error) {
  std::cerr << "library_load: " << error.what() << '\n';
  return 1;
}
