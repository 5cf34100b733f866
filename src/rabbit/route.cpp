#include <fmt/core.h>

#include <atomic>
#include <map>

#include "client/loop_thread.h"
#include "os/clock.h"
#include "rabbit/call_format.h"
#include "rabbit/transport.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;
using rpc::Status;

// Beyond this the route is offline, so that calls to a broker that reads nothing do not fill the memory.
constexpr std::size_t most_unsent = 64 * MiB;
// A visitor does not hear of a call that ends elsewhere, as at its deadline.
constexpr Duration longest_visit = 10ms;
// A queue that is in use is declared again, long before it would expire.
constexpr Duration declaration_lifetime = call_queue_lifetime / 6;

class Route : public rpc::Route {
 public:
  Route(const Address& address, Listener& listener)
      : listener_(listener),
        connection_(loop_, address, "caller",
                    {.on_change = [this] { take_stock(); },
                     .on_read = [this] { was_clogged_ ? take_stock() : thread_.nudge(); },
                     .on_drained = [this] { take_stock(); }}),
        offline_(connection_.obstacle()->what()) {}

  ~Route() override {
    std::unique_lock lock(loop_.mutex());
    is_ending_ = true;
    thread_.summon();
    connection_.close(lock, 200ms);
  }

  std::optional<std::string> send(const rpc::Request& request, bool can_gather) override {
    check_queue_name(request.queue);
    const std::scoped_lock lock(mutex_);
    if (offline_ && is_refused_) throw Error(ErrorCode::denied, *offline_);
    if (offline_) {
      has_turned_away_ = true;
      return offline_;
    }
    const Properties properties = properties_of(request);
    const Publication call{request.queue, properties, request.arguments, true};
    if (request.waits_for_server && is_declared(request.queue)) {
      append_publication(outbox_, calls_.number(), call, frame_bytes_);
    } else {
      std::string frames;
      append_publication(frames, calls_.number(), call, frame_bytes_);
      const auto [batch, is_new] = batches_.try_emplace({std::string(request.queue), request.waits_for_server});
      if (is_new) unchecked_.push_back(batch->first);
      batch->second.frames += frames;
      batch->second.ids.push_back(request.id);
      batched_bytes_ += frames.size();
    }
    if (!can_gather) dispatch_soon();
    return std::nullopt;
  }

  void hurry() override {
    const std::scoped_lock lock(mutex_);
    if (!outbox_.empty() || !unchecked_.empty()) dispatch_soon();
    thread_.summon();
  }

  void flush() override {
    const std::scoped_lock lock(loop_.mutex());
    dispatch();
  }

  void attend(const std::function<bool()>& done, Duration timeout) override {
    thread_.visit_for(std::min(timeout, longest_visit), done);
    if (!done()) thread_.summon();
  }

 private:
  // Calls that wait for a look at their queue.
  struct Batch {
    std::string frames;
    std::vector<std::uint64_t> ids;
  };
  struct Key {
    std::string queue;
    bool waits_for_server;
    auto operator<=>(const Key&) const = default;
  };

  bool is_declared(std::string_view queue) const {
    const auto found = declared_at_.find(queue);
    return found != declared_at_.end() && os::uptime() - found->second < declaration_lifetime;
  }

  bool is_clogged() const { return connection_.unsent() + batched_bytes_ > most_unsent; }

  void dispatch_soon() {
    if (std::exchange(is_dispatch_due_, true)) return;
    loop_.post([this] { dispatch(); });
    thread_.summon();
  }

  void dispatch() {
    if (is_ending_) return;
    std::unique_lock lock(mutex_);
    is_dispatch_due_ = false;
    std::string& out = connection_.out();
    if (out.empty()) {
      out.swap(outbox_);
    } else {
      out += std::exchange(outbox_, {});
    }
    const std::vector<Key> keys = std::exchange(unchecked_, {});
    lock.unlock();
    for (const Key& key : keys) check(key);
    connection_.flush();
    if (is_clogged()) take_stock();
  }

  void check(const Key& key) {
    const auto has_no_server = [this, key] {
      turn_away(key, Status::no_server, fmt::format("Nobody serves {} on {}.", key.queue, connection_.url().name()));
    };
    const auto on_found = [this, key, has_no_server](const amqp_queue_declare_ok_t& queue) {
      key.waits_for_server || queue.consumer_count > 0 ? release(key) : has_no_server();
    };
    const auto on_failure = [this, key, has_no_server](const Closure& closure) {
      if (closure.reply_code == 0) return turn_away(key, Status::offline, closure.error.what());
      if (closure.reply_code == AMQP_NOT_FOUND && !key.waits_for_server) return has_no_server();
      turn_away(key, Status::refused, closure.error.what());
    };
    if (key.waits_for_server) {
      declarer_.declare({call_queue(key.queue)}, on_found, on_failure);
    } else {
      declarer_.look_up(key.queue, on_found, on_failure);
    }
  }

  void release(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto batch = batches_.extract(key);
    if (!batch) return;
    batched_bytes_ -= batch.mapped().frames.size();
    connection_.out() += batch.mapped().frames;
    if (key.waits_for_server) declared_at_[key.queue] = os::uptime();
  }

  void turn_away(const Key& key, Status status, const std::string& why) {
    std::unique_lock lock(mutex_);
    const auto batch = batches_.extract(key);
    if (!batch) return;
    batched_bytes_ -= batch.mapped().frames.size();
    if (status == Status::offline) has_turned_away_ = true;
    lock.unlock();
    for (const std::uint64_t id : batch.mapped().ids) listener_.answered(id, {status, "", why});
  }

  void await_answers() {
    calls_.ask(AMQP_BASIC_CONSUME_METHOD, amqp_basic_consume_t{.queue = bytes_of(direct_reply_queue), .no_ack = 1},
               [this](const Method&) {
                 closure_.reset();
                 take_stock();
               });
  }

  void answer(Delivery&& delivery) {
    calls_.forget(delivery);
    if (const auto id = number_from(delivery.properties.correlation_id)) {
      listener_.answered(*id, answer_in(std::move(delivery)));
    }
  }

  void report_unroutable(Delivery&& call) {
    {
      const std::scoped_lock lock(mutex_);
      declared_at_.erase(call.routing_key);
    }
    listener_.answered(number_from(call.properties.correlation_id).value_or(0),
                       {Status::refused, "",
                        fmt::format("{} no longer has the queue {}. The next call declares it again.",
                                    connection_.url().name(), call.routing_key)});
  }

  // The way back went with the channel.
  void lose_calls(const Closure& closure) {
    closure_ = closure.error.what();
    std::unique_lock lock(mutex_);
    offline_ = closure_;
    has_turned_away_ = true;
    is_refused_ = connection_.is_refused();
    outbox_.clear();
    declared_at_.clear();
    unchecked_.clear();
    batched_bytes_ = 0;
    const auto batches = std::exchange(batches_, {});
    lock.unlock();
    for (const auto& [key, batch] : batches) {
      for (const std::uint64_t id : batch.ids) listener_.answered(id, {Status::offline, "", *closure_});
    }
    listener_.broken(*closure_);
  }

  void take_stock() {
    if (is_ending_) return;
    std::optional<std::string> offline = closure_;
    was_clogged_ = is_clogged();
    if (connection_.obstacle()) {
      offline = connection_.obstacle()->what();
    } else if (was_clogged_) {
      offline = connection_.url().name() + " does not read the calls as fast as they are made.";
    }
    std::unique_lock lock(mutex_);
    // A new reason is worth a try too, so that a call that runs out of time gives the true one.
    const bool is_news = std::exchange(offline_, offline) != offline;
    is_refused_ = connection_.is_refused();
    frame_bytes_ = connection_.frame_bytes();
    const bool is_worth_a_try = is_news && std::exchange(has_turned_away_, false);
    lock.unlock();
    if (is_worth_a_try) listener_.reachable();
    thread_.nudge();
  }

  Listener& listener_;
  net::Loop loop_;

  // Under the loop's mutex, which is held while the listener is called.
  Connection connection_;
  Channel calls_{connection_,
                 {.on_open = [this] { await_answers(); },
                  .on_closed = [this](const Closure& closure) { lose_calls(closure); },
                  .on_delivery = [this](Delivery&& delivery) { answer(std::move(delivery)); },
                  .on_return = [this](Delivery&& call) { report_unroutable(std::move(call)); }}};
  Declarer declarer_{connection_};
  std::optional<std::string> closure_ = connection_.obstacle()->what();  // Why answers cannot come yet.
  bool is_ending_ = false;
  bool was_clogged_ = false;

  // All that send() touches. It is never held while the listener is called.
  std::mutex mutex_;
  std::optional<std::string> offline_;
  bool is_refused_ = false;
  bool has_turned_away_ = false;
  bool is_dispatch_due_ = false;
  std::uint32_t frame_bytes_ = largest_frame;
  std::string outbox_;
  std::map<std::string, Duration, std::less<>> declared_at_;
  std::map<Key, Batch> batches_;
  std::atomic<std::size_t> batched_bytes_ = 0;
  std::vector<Key> unchecked_;

  client::LoopThread thread_{loop_};
};

}  // namespace

std::unique_ptr<rpc::Route> route(const Address& address, rpc::Route::Listener& listener) {
  return std::make_unique<Route>(address, listener);
}

}  // namespace taskbag::rabbit
