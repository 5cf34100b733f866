#include <deque>

#include "bag/call_batch.h"
#include "client/connection.h"
#include "client/location.h"
#include "os/clock.h"
#include "rpc/bag_transport.h"

namespace taskbag::rpc {

namespace {

using namespace std::chrono_literals;

// It holds about this much work for each thread: enough to hide the way to the relay, and little to wait behind.
constexpr Duration work_ahead = 2ms;
// An answer waits this long for others to join it while more calls are at hand.
constexpr Duration gathering = 200us;
constexpr Duration farewell = 2s;

// Whoever needs both locks takes the connection's first.
class BagStation final : public Station {
 public:
  BagStation(Address address, Size size)
      : size_(size),
        is_local_(address.access.empty()),
        window_(size.threads),
        connection_(client::with_patience(std::move(address), forever),
                    {.on_ready = [this](const pb::Leases&) { on_ready(); },
                     .on_push = [this](pb::Reply& reply) { on_push(reply); },
                     .on_failure = [this](const Error& error) { on_failure(error); }}) {
    const auto lock = connection_.lock();
    overdue_.emplace(connection_.loop(), [this] { flush(); });
    has_started_ = true;
  }

  ~BagStation() override {
    close();
    connection_.thread().summon();
    auto lock = connection_.lock();
    overdue_.reset();
    // Each answer proves that the server has read all before it. After the first, no call is on its way here.
    if (await_answer(lock)) await_answer(lock);
  }

  void listen(const std::string& queue) override {
    connection_.thread().summon();
    auto lock = connection_.lock();
    pb::Request request = listening();
    request.mutable_listen()->add_queues(queue);
    connection_.call(lock, std::move(request), forever);
    queues_.push_back(queue);
  }

  bool answer_next(const Handler& handler) override {
    std::unique_lock lock(mutex_);
    connection_.thread().await(lock, arrived_, [&] { return is_closed_ || failure_ || !inbox_.empty(); });
    arrived_.notify_one();  // To take the next call, or to read the connection in this thread's place.
    if (is_closed_) return false;
    if (failure_) throw Error(*failure_);
    std::shared_ptr<Batch> batch;  // Owns what the request views.
    for (Duration start = os::uptime();;) {
      if (batch != inbox_.front()) batch = inbox_.front();
      Request request = batch->calls.next();
      if (batch->calls.is_at_end()) inbox_.pop_front();
      lock.unlock();

      request.timeout -= start - batch->counted_from;
      Answer answer{Status::expired};
      if (request.timeout > Duration()) handler(request, answer);
      const Duration end = os::uptime();

      lock.lock();
      const bool is_first = answered_++ == 0;
      if (is_first) first_answer_at_ = start;
      add({request.id, answer.status, answer.label, answer.body});
      busy_ += end - std::exchange(start, end);
      const bool is_due = inbox_.empty() || end - first_answer_at_ >= gathering;
      if (!is_due && !is_first) continue;
      lock.unlock();
      const auto connection_lock = connection_.lock();
      is_due ? flush() : overdue_->within(work_ahead);  // The next call may be a slow one.
      return true;
    }
  }

  void close() override {
    const auto connection_lock = connection_.lock();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_closed_, true)) return;
    connection_.session().request_here(stop());
    give_back();
    arrived_.notify_all();
    connection_.loop().post([this] { flush(); });
    connection_.thread().nudge();
  }

 private:
  struct Batch {
    Batch(pb::Calls arrived, bool is_local)
        : columns(std::move(arrived)),
          counted_from(os::uptime() - (is_local ? os::now().time_since_epoch() : Duration())) {}

    const pb::Calls columns;
    const Duration counted_from;  // The uptime at which its timeouts start.
    bag::CallReader calls{columns};
  };

  static pb::Request stop() {
    pb::Request request;
    request.mutable_listen();
    return request;
  }

  pb::Request listening() const {
    pb::Request request;
    request.mutable_listen()->set_window(window_);
    return request;
  }

  bool await_answer(client::Connection::Lock& lock) {
    flush();
    if (!connection_.session().connected()) return false;
    const auto is_answered = std::make_shared<bool>(false);
    connection_.session().request_here(stop(), [this, is_answered](pb::Reply&) {
      *is_answered = true;
      connection_.notify();
    });
    return connection_.wait(lock, [&] { return *is_answered || connection_.failures() > 0; }, farewell);
  }

  // The callers of what is left from an earlier connection have been told that it is lost.
  void on_ready() {
    const std::scoped_lock lock(mutex_);
    inbox_.clear();
    if (is_closed_) return;
    pb::Request request = listening();
    request.mutable_listen()->mutable_queues()->Assign(queues_.begin(), queues_.end());
    connection_.session().request_here(std::move(request));
  }

  // With endless patience, only a refusal makes the session give up. At first, the constructor throws it.
  void on_failure(const Error& error) {
    if (!has_started_) return;
    {
      const std::scoped_lock lock(mutex_);
      failure_ = error;
    }
    arrived_.notify_all();
    connection_.thread().nudge();
  }

  void on_push(pb::Reply& reply) {
    if (!reply.has_calls() || !bag::well_formed(reply.calls())) return;
    auto batch = std::make_shared<Batch>(std::move(*reply.mutable_calls()), is_local_);
    std::unique_lock lock(mutex_);
    if (!batch->calls.is_at_end()) inbox_.push_back(std::move(batch));
    const bool is_closed = is_closed_;
    if (is_closed) give_back();
    lock.unlock();
    if (is_closed) flush();
    if (!connection_.thread().is_visited_by_caller()) arrived_.notify_one();
    connection_.thread().nudge();
  }

  // These two need the lock.
  void add(const bag::AnswerView& answer) {
    if (bag::is_ample(answers_)) full_.emplace_back().mutable_answers()->Swap(&answers_);
    bag::append(answers_, answer);
  }

  void give_back() {
    for (const std::shared_ptr<Batch>& batch : std::exchange(inbox_, {})) {
      while (!batch->calls.is_at_end()) add({batch->calls.next().id, Status::returned});
    }
  }

  // Needs the connection's lock.
  void flush() {
    std::unique_lock lock(mutex_);
    const std::vector<pb::Request> full = std::exchange(full_, {});
    frame_.mutable_answers()->Clear();
    frame_.mutable_answers()->Swap(&answers_);
    if (const std::int64_t calls = std::exchange(answered_, 0); calls > 0) {
      const std::int64_t ahead = calls * work_ahead / std::max(std::exchange(busy_, {}), Duration(1));
      window_ = static_cast<std::uint32_t>(std::min<std::int64_t>(size_.threads * (1 + ahead), size_.prefetch));
    }
    lock.unlock();
    for (const pb::Request& frame : full) connection_.session().tell(frame);
    frame_.mutable_answers()->set_window(window_);
    if (!frame_.answers().ids().empty()) connection_.session().tell(frame_);
  }

  const Size size_;
  const bool is_local_;

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::shared_ptr<Batch>> inbox_;
  pb::Answers answers_;
  std::vector<pb::Request> full_;
  Duration first_answer_at_{};
  Duration busy_{};  // With `answered_` calls, since the last flush.
  std::int64_t answered_ = 0;
  bool is_closed_ = false;
  std::optional<Error> failure_;

  bool has_started_ = false;
  pb::Request frame_;  // It takes turns with `answers_`, so that neither needs new memory.
  std::uint32_t window_;
  std::vector<std::string> queues_;
  client::Connection connection_;
  std::optional<net::Timer> overdue_;
};

}  // namespace

std::unique_ptr<Station> bag_station(Address address, Station::Size size) {
  return std::make_unique<BagStation>(std::move(address), size);
}

}  // namespace taskbag::rpc
