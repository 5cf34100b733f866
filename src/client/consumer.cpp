#include "taskbag/consumer.h"

#include <deque>
#include <thread>

#include "bag/strings.h"
#include "client/connection.h"

namespace taskbag {

namespace {

struct Item {
  std::shared_ptr<const pb::Delivery> delivery;  // Owns the payload.
  Message message;
};

void add_lease(bag::Numbers& spans, const Message& message) {
  bag::append(spans, bag::Span{bag::Range::of(message.id), message.attempt});
}

Address patient(Address address) {
  address.patience = forever;
  return address;
}

}  // namespace

// The inbox has a lock of its own, so that a handler's thread does not wait for the network between two tasks.
// Whoever needs both takes the connection's first.
struct Consumer::State {
  State(Address address, std::string_view queue_name, HandlerWithResults task_handler, ConsumerOptions consumer_options)
      : queue(queue_name),
        handler(std::move(task_handler)),
        options(std::move(consumer_options)),
        last_patience(address.patience),
        connection(patient(std::move(address)), {.on_ready = [this](const pb::Leases& outdated) { on_ready(outdated); },
                                                 .on_push = [this](pb::Reply& reply) { on_push(reply); }}) {
    options.threads = std::max(options.threads, 1U);
    options.prefetch = std::max(options.prefetch, options.threads);
  }

  void on_ready(const pb::Leases& outdated) {
    bag::IdSet lost;
    for (const pb::QueueLeases& leases : outdated.queues()) {
      for (const bag::Span& span : bag::spans_in(leases.spans())) lost.add(span.ids);
    }
    const std::scoped_lock lock(mutex);
    std::erase_if(inbox, [&](const Item& item) { return lost.contains(item.message.id); });
    credit_owed = 0;
    if (stopping) return;
    const std::uint64_t held = std::min<std::uint64_t>(inbox.size() + running, options.prefetch);
    connection.consume(queue, options.prefetch - held, options.threads, [this](pb::Reply& reply) {
      answer = std::move(reply);
      connection.notify();
    });
  }

  void on_push(pb::Reply& reply) {
    std::unique_lock lock(mutex);
    if (reply.has_delivery()) {
      const auto delivery = std::make_shared<const pb::Delivery>(std::move(*reply.mutable_delivery()));
      bag::StringReader payloads(delivery->payloads());
      for (const bag::Span& span : bag::spans_in(delivery->spans())) {
        for (QueueTaskId id = span.ids.first; id < span.ids.end; ++id) {
          inbox.push_back({delivery, {payloads.next(), id, span.attempt}});
        }
      }
    }
    const std::size_t surplus = inbox.size() - std::min<std::size_t>(inbox.size(), options.threads - running);
    if (stopping || reply.has_revoke()) give_back(stopping ? inbox.size() : (surplus + 1) / 2);
    lock.unlock();
    wake_threads();
  }

  void wake_threads() {
    work_arrived.notify_all();
    connection.thread().nudge();
  }

  // One idle thread reads the connection itself, so that it can start the next task without being woken by another.
  void await_work(std::unique_lock<std::mutex>& lock) {
    const auto has_work = [&] { return stopping || !inbox.empty(); };
    while (!has_work()) {
      lock.unlock();
      const bool was_reading = connection.thread().visit([&] {
        const std::scoped_lock reading(mutex);
        return has_work();
      });
      lock.lock();
      if (!was_reading && !has_work()) work_arrived.wait(lock);
    }
  }

  // Needs both locks.
  void give_back(std::size_t count) {
    bag::Numbers spans;
    const auto first = inbox.end() - static_cast<std::ptrdiff_t>(count);
    for (auto item = first; item != inbox.end(); ++item) add_lease(spans, item->message);
    inbox.erase(first, inbox.end());
    connection.give_back(queue, spans);
    credit_owed += count;  // It goes with the next report, so that an idle consumer gets them first.
  }

  void work() {
    std::unique_lock lock(mutex);
    for (;;) {
      await_work(lock);
      if (stopping) return;
      const Item item = std::move(inbox.front());
      inbox.pop_front();
      ++running;
      lock.unlock();
      // A task that has been out before may be one that kills its consumer, and must be blamed if it does so again.
      if (item.message.attempt > 1)
        report_with([&](pb::Settle& settle) { add_lease(*settle.mutable_started(), item.message); });
      const bool is_left_to_report = run(item.message);
      lock.lock();
      --running;
      ++credit_owed;
      if (is_left_to_report) add_lease(done, item.message);
      if (reports > 0) continue;  // The answer to that one sends the next.
      lock.unlock();
      report_with([](pb::Settle&) {});
      lock.lock();
    }
  }

  // True if the task is done and has no results. The others are reported here.
  bool run(const Message& message) {
    std::string error = "The handler threw something that is not a std::exception.";
    try {
      Results results;
      handler(message, results);
      if (results.entries().empty()) return true;
      report_with([&](pb::Settle& settle) {
        add_lease(*settle.mutable_done(), message);
        client::add_results(settle, results);
      });
      return false;
    } catch (const std::exception& exception) {
      error = std::string_view(exception.what()).substr(0, limits::tail_bytes);
    } catch (...) {
    }
    report_with([&](pb::Settle& settle) {
      add_lease(*settle.mutable_failed(), message);
      settle.set_error(error);
    });
    return false;
  }

  template <class Addition>
  void report_with(Addition add) {
    pb::Settle settle;
    add(settle);
    const auto lock = connection.lock();
    report(std::move(settle));
  }

  // Needs the connection's lock.
  void report(pb::Settle settle) {
    std::unique_lock lock(mutex);
    // A step with results takes effect whole or not at all, so no other task goes with it.
    if (settle.puts().empty()) settle.mutable_done()->Swap(&done);
    const std::uint64_t credit = stopping ? 0 : std::exchange(credit_owed, 0);
    const bool has_news = settle.ByteSizeLong() > 0;
    reports += has_news ? 1 : 0;
    lock.unlock();
    if (credit > 0) connection.consume(queue, credit, options.threads);
    if (!has_news) return;
    std::uint64_t count = 0;
    for (const bag::Span& span : bag::spans_in(settle.done())) count += span.ids.size();
    settle.set_queue(queue);
    connection.settle(std::move(settle), [this, count](pb::Reply& reply) {
      if (!reply.has_failure()) finished += count - std::min(count, reply.number());
      {
        const std::scoped_lock counted(mutex);
        --reports;
      }
      report({});
      connection.notify();
    });
  }

  const std::string queue;
  const HandlerWithResults handler;
  ConsumerOptions options;
  const Duration last_patience;  // How long the destructor waits for a server to take the last results.

  std::mutex mutex;
  std::condition_variable work_arrived;
  std::deque<Item> inbox;
  std::uint32_t running = 0;
  bag::Numbers done;
  std::uint64_t credit_owed = 0;
  std::uint64_t reports = 0;  // Those that are not answered yet. It changes only under both locks, as `stopping` does.
  bool stopping = false;

  std::uint64_t finished = 0;
  std::optional<pb::Reply> answer;  // To asking for tasks.
  std::vector<std::thread> threads;
  client::Connection connection;
};

Consumer::Consumer(Address address, std::string_view queue, Handler handler, ConsumerOptions options)
    : Consumer(
          std::move(address), queue, [handler = std::move(handler)](const Message& task, Results&) { handler(task); },
          std::move(options)) {}

Consumer::Consumer(Address address, std::string_view queue, HandlerWithResults handler, ConsumerOptions options)
    : state_(std::make_unique<State>(std::move(address), queue, std::move(handler), std::move(options))) {
  State& state = *state_;
  auto lock = state.connection.lock();
  state.connection.join(state.options.name);
  state.connection.wait(lock, [&] { return state.answer.has_value(); });
  client::check(*state.answer);
  while (state.threads.size() < state.options.threads) state.threads.emplace_back([&state] { state.work(); });
}

Consumer::~Consumer() {
  State& state = *state_;
  stop();
  for (std::thread& thread : state.threads) thread.join();
  auto lock = state.connection.lock();
  state.connection.wait(
      lock, [&] { return state.reports == 0 || state.connection.failures() > 0; }, state.last_patience);
}

std::uint64_t Consumer::wait(std::uint64_t count) {
  State& state = *state_;
  auto lock = state.connection.lock();
  if (state.connection.failures() > 0) throw Error(state.connection.last_failure());
  state.connection.wait(lock, [&] { return state.finished >= count || state.stopping; });
  return state.finished;
}

void Consumer::stop() {
  State& state = *state_;
  const auto connection_lock = state.connection.lock();
  const std::scoped_lock lock(state.mutex);
  if (std::exchange(state.stopping, true)) return;
  state.connection.stop_consuming(state.queue);
  state.give_back(state.inbox.size());
  state.wake_threads();
  state.connection.notify();
}

}  // namespace taskbag
