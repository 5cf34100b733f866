#include <deque>
#include <thread>

#include "bag/strings.h"
#include "client/bag_backend.h"
#include "client/connection.h"
#include "client/location.h"

namespace taskbag::client {

namespace {

// Answers that have gathered to this size leave at once, so that a report fits a frame.
constexpr std::size_t report_bytes = 512 * KiB;

struct Item {
  std::shared_ptr<const pb::Delivery> delivery;  // Owns the payload.
  std::string_view payload;
  Lease lease;
};

// One of the queues that are served.
struct Lane {
  std::string queue;
  std::deque<Item> inbox;
  std::uint32_t running = 0;
  pb::Settle finished;  // Not reported yet.
  std::uint64_t credit_owed = 0;
  bool has_turn = false;
  bool has_news = false;
  std::optional<pb::Reply> reply;  // To asking for tasks. It needs the connection's lock.
};

// The lanes have a lock of their own, so that a handler's thread does not wait for the network between two tasks.
// Whoever needs both takes the connection's first.
class BagIntake final : public Intake {
 public:
  BagIntake(Address address, Work work, ConsumerOptions options)
      : work_(std::move(work)),
        options_(std::move(options)),
        last_patience_(address.patience),
        connection_(with_patience(std::move(address), forever),
                    {.on_ready = [this](const pb::Leases& outdated) { on_ready(outdated); },
                     .on_push = [this](pb::Reply& reply) { on_push(reply); }}) {
    auto lock = connection_.lock();
    connection_.join(options_.name, options_.group);
    connection_.wait(lock, [&] { return connection_.is_ready(); });
    while (threads_.size() < options_.threads) threads_.emplace_back([this] { serve(); });
  }

  ~BagIntake() override {
    stop();
    for (std::thread& thread : threads_) thread.join();
    auto lock = connection_.lock();
    connection_.wait(lock, [&] { return reports_ == 0 || connection_.failures() > 0; }, last_patience_);
  }

  void add(std::string_view queue) override {
    auto connection_lock = connection_.lock();
    if (stopping_) return;
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = lanes_.try_emplace(std::string(queue));
    Lane& lane = entry->second;
    if (is_new) {
      lane.queue = queue;
      ask(lane);
    }
    lock.unlock();
    connection_.wait(connection_lock, [&] { return lane.reply || stopping_; });
    if (lane.reply) check(*lane.reply);
  }

  std::uint64_t wait(std::uint64_t count) override {
    auto lock = connection_.lock();
    if (connection_.failures() > 0) throw Error(connection_.last_failure());
    connection_.wait(lock, [&] { return finished_ >= count || stopping_; });
    return finished_;
  }

  void stop() override {
    const auto connection_lock = connection_.lock();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(stopping_, true)) return;
    for (auto& [queue, lane] : lanes_) {
      connection_.stop_consuming(queue);
      give_back(lane, lane.inbox.size());
    }
    wake_threads();
    connection_.notify();
  }

 private:
  void on_ready(const pb::Leases& outdated) {
    const std::scoped_lock lock(mutex_);
    for (const pb::QueueLeases& leases : outdated.queues()) {
      bag::IdSet lost;
      for (const bag::Span& span : bag::spans_in(leases.spans())) lost.add(span.ids);
      waiting_ -= std::erase_if(lanes_.at(leases.queue()).inbox,
                                [&](const Item& item) { return lost.contains(item.lease.id); });
    }
    if (stopping_) return;
    for (auto& [queue, lane] : lanes_) ask(lane);
  }

  // Needs both locks.
  void ask(Lane& lane) {
    lane.credit_owed = 0;
    const std::uint64_t held = std::min<std::uint64_t>(lane.inbox.size() + lane.running, options_.prefetch);
    connection_.consume(lane.queue, options_.prefetch - held, options_.threads, [this, &lane](pb::Reply& reply) {
      lane.reply = std::move(reply);
      connection_.notify();
    });
  }

  void on_push(pb::Reply& reply) {
    std::unique_lock lock(mutex_);
    const auto found = lanes_.find(reply.has_delivery() ? reply.delivery().queue() : reply.revoke());
    if (found == lanes_.end()) return;
    Lane& lane = found->second;
    if (reply.has_delivery()) receive(lane, std::make_shared<const pb::Delivery>(std::move(*reply.mutable_delivery())));
    const std::size_t surplus = waiting_ - std::min<std::size_t>(waiting_, options_.threads - running_);
    if (stopping_ || reply.has_revoke()) {
      give_back(lane, stopping_ ? lane.inbox.size() : (std::min(surplus, lane.inbox.size()) + 1) / 2);
    }
    lock.unlock();
    wake_threads();
  }

  void receive(Lane& lane, const std::shared_ptr<const pb::Delivery>& delivery) {
    bag::StringReader payloads(delivery->payloads());
    for (const bag::Span& span : bag::spans_in(delivery->spans())) {
      for (QueueTaskId id = span.ids.first; id < span.ids.end; ++id) {
        lane.inbox.push_back({delivery, payloads.next(), {id, span.attempt}});
      }
      waiting_ += span.ids.size();
    }
    if (!std::exchange(lane.has_turn, true)) turns_.push_back(&lane);
  }

  void wake_threads() {
    work_arrived_.notify_all();
    connection_.thread().nudge();
  }

  // Needs both locks.
  void give_back(Lane& lane, std::size_t count) {
    bag::Numbers spans;
    const auto first = lane.inbox.end() - static_cast<std::ptrdiff_t>(count);
    for (auto item = first; item != lane.inbox.end(); ++item) add_lease(spans, item->lease);
    lane.inbox.erase(first, lane.inbox.end());
    waiting_ -= count;
    connection_.give_back(lane.queue, spans);
    owe_credit(lane, count);  // It goes with the next report, so that an idle consumer gets them first.
  }

  void owe_credit(Lane& lane, std::uint64_t count) {
    lane.credit_owed += count;
    if (!std::exchange(lane.has_news, true)) news_.push_back(&lane);
  }

  // The queues take turns, so that a long one holds up no other. Some task must be waiting.
  Lane& next_lane() {
    for (; turns_.front()->inbox.empty(); turns_.pop_front()) turns_.front()->has_turn = false;
    Lane& lane = *turns_.front();
    if (turns_.size() > 1) {
      turns_.pop_front();
      turns_.push_back(&lane);
    }
    return lane;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      connection_.thread().await(lock, work_arrived_, [&] { return stopping_ || waiting_ > 0; });
      if (stopping_) return;
      Lane& lane = next_lane();
      const Item item = std::move(lane.inbox.front());
      lane.inbox.pop_front();
      --waiting_;
      ++running_;
      ++lane.running;
      lock.unlock();
      Results results;
      const bool is_left_to_report = run(lane, item, results);
      lock.lock();
      --running_;
      --lane.running;
      owe_credit(lane, 1);
      if (is_left_to_report) add_lease(*lane.finished.mutable_done(), item.lease);
      if (is_left_to_report && results.answer()) add_results(lane.finished, item.lease.id, results);
      // The reply to a report that is on its way sends the next.
      if (reports_ > 0 && (!results.answer() || answer_bytes(lane) < report_bytes)) continue;
      lock.unlock();
      {
        const auto connection_lock = connection_.lock();
        report_news();
      }
      lock.lock();
    }
  }

  static std::size_t answer_bytes(const Lane& lane) { return lane.finished.answers().data().size(); }

  // True if the task is done, and can be reported along with others. The rest are reported here.
  bool run(const Lane& lane, const Item& item, Results& results) {
    // A task that has been out before may be one that kills its consumer, and must be blamed if it does so again.
    if (item.lease.attempt > 1) {
      pb::Settle notice;
      add_lease(*notice.mutable_started(), item.lease);
      report_alone(lane, std::move(notice));
    }
    const std::optional<std::string> error =
        work_({item.payload, item.lease.id, item.lease.attempt, lane.queue}, results);
    // A step with puts takes effect whole or not at all, so no other task goes with it.
    const bool has_large_answer = results.answer() && results.answer()->size() * options_.threads > report_bytes;
    if (!error && results.entries().empty() && !has_large_answer) return true;
    pb::Settle settle;
    add_lease(error ? *settle.mutable_failed() : *settle.mutable_done(), item.lease);
    error ? settle.set_error(*error) : add_results(settle, item.lease.id, results);
    report_alone(lane, std::move(settle));
    return false;
  }

  // What has finished goes first, so that it is not blamed if this process dies now.
  void report_alone(const Lane& lane, pb::Settle settle) {
    const auto connection_lock = connection_.lock();
    report_news();
    report(lane, std::move(settle));
  }

  // These two need the connection's lock.
  void report_news() {
    struct News {
      const Lane* lane;
      std::uint64_t credit;
      pb::Settle settle;
    };
    std::vector<News> all;
    std::unique_lock lock(mutex_);
    for (Lane* lane : news_) {
      lane->has_news = false;
      all.push_back({lane, stopping_ ? 0 : std::exchange(lane->credit_owed, 0), std::exchange(lane->finished, {})});
    }
    news_.clear();
    lock.unlock();
    for (auto& [lane, credit, settle] : all) {
      if (credit > 0) connection_.consume(lane->queue, credit, options_.threads);
      if (!settle.done().empty()) report(*lane, std::move(settle));
    }
  }

  void report(const Lane& lane, pb::Settle settle) {
    std::unique_lock lock(mutex_);
    ++reports_;
    lock.unlock();
    std::uint64_t count = 0;
    for (const bag::Span& span : bag::spans_in(settle.done())) count += span.ids.size();
    settle.set_queue(lane.queue);
    connection_.settle(std::move(settle), [this, count](pb::Reply& reply) {
      if (!reply.has_failure()) finished_ += count - std::min(count, reply.number());
      {
        const std::scoped_lock counted(mutex_);
        --reports_;
      }
      report_news();
      connection_.notify();
    });
  }

  const Work work_;
  const ConsumerOptions options_;
  const Duration last_patience_;  // How long the destructor waits for a server to take the last results.

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::map<std::string, Lane> lanes_;
  std::deque<Lane*> turns_;  // Those that may have tasks waiting.
  std::vector<Lane*> news_;
  std::size_t waiting_ = 0;
  std::uint32_t running_ = 0;
  std::uint64_t reports_ = 0;  // Those without a reply yet. It changes only under both locks, as `stopping_` does.
  bool stopping_ = false;

  std::uint64_t finished_ = 0;
  std::vector<std::thread> threads_;
  Connection connection_;
};

}  // namespace

std::unique_ptr<Intake> consume_from_bag(Address address, Intake::Work work, ConsumerOptions options) {
  return std::make_unique<BagIntake>(std::move(address), std::move(work), std::move(options));
}

}  // namespace taskbag::client
