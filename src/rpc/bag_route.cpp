#include <fmt/core.h>

#include <atomic>
#include <vector>

#include "bag/call_batch.h"
#include "client/location.h"
#include "client/loop_thread.h"
#include "client/session.h"
#include "os/clock.h"
#include "rpc/bag_transport.h"

namespace taskbag::rpc {

namespace {

// A call that takes longer than this gains nothing from having its own thread read the answer.
constexpr Duration longest_visit = std::chrono::milliseconds(20);
// While answers come faster than this, their caller stays awake: to sleep and be woken would take a third as long.
constexpr Duration longest_spin = std::chrono::microseconds(150);

std::string absence(const Address& address) {
  if (!address.access.empty()) return fmt::format("No server of {} answers.", address.access.string());
  return fmt::format("No server is running in {0}. Start one with: taskbag server --dir {0}",
                     address.directory.string());
}

// Calls gather while the loop is on its way to send them, so batches grow by themselves under load.
// Whoever needs both locks takes the loop's first.
class BagRoute final : public Route {
 public:
  BagRoute(Address address, Listener& listener)
      : listener_(listener),
        is_local_(address.access.empty()),
        absence_(absence(address)),
        why_offline_(absence_),
        session_(loop_, client::with_steady_patience(std::move(address), forever),
                 {.on_connect = [this] { go_online(); },
                  .on_push = [this](pb::Reply& reply) { on_push(reply); },
                  .on_failure = [this](const Error& error) { on_failure(error); },
                  .on_waiting = [this](const Error& error) { go_offline(error.what()); },
                  .on_disconnect = [this] { on_disconnect(); }}),
        thread_(loop_) {}

  std::optional<std::string> send(const Request& request, bool can_gather) override {
    const std::scoped_lock lock(mutex_);
    if (why_offline_) {
      if (std::exchange(has_failed_, false)) post([this] { session_.revive(); });
      return why_offline_;
    }
    if (is_clogged_) {
      schedule_flush();  // To look again.
      throw Error(ErrorCode::unreachable, "The bag's server reads no more calls. Is it paused?");
    }
    if (batch_.is_ample()) batch_.move_to(*full_.emplace_back().mutable_calls());
    Request sent = request;
    if (batch_.empty()) boot_time_ = os::now() - os::uptime();
    if (is_local_) sent.timeout += request.sent_at + boot_time_.time_since_epoch();
    batch_.add(sent);
    if (!can_gather) schedule_flush();
    return std::nullopt;
  }

  void hurry() override {
    const std::scoped_lock lock(mutex_);
    if (!batch_.empty()) schedule_flush();
    thread_.summon();
  }

  void flush() override {
    {
      const std::scoped_lock lock(loop_.mutex());
      send_batches();
    }
    thread_.visit([] { return true; });  // So that the background thread leaves the answers to this one.
  }

  void attend(const std::function<bool()>& done, Duration timeout) override {
    const Duration start = os::uptime();
    {
      const std::scoped_lock lock(loop_.mutex());
      spin_end_ = start + longest_spin;
      // With many calls under way, the core is needed for those.
      const bool spins = last_visit_.load() < longest_spin && frame_.calls().ids_size() == 1;
      if (spins && !std::exchange(is_spinning_, true)) loop_.post([this] { spin(); });
    }
    thread_.visit_for(std::min(timeout, longest_visit), done);
    last_visit_ = os::uptime() - start;
  }

 private:
  void post(std::function<void()> handler) {
    loop_.post(std::move(handler));
    thread_.summon();
  }

  // Needs the lock.
  void schedule_flush() {
    if (!std::exchange(is_flush_due_, true)) post([this] { send_batches(); });
  }

  // While a handler is waiting, the loop looks at the socket without sleeping.
  void spin() {
    is_spinning_ = thread_.is_visited_by_caller() && os::uptime() < spin_end_;
    if (!is_spinning_) return;
    std::this_thread::yield();
    loop_.post([this] { spin(); });
  }

  // Needs the loop's lock.
  template <class Visit>
  void take_batches(Visit visit) {
    std::unique_lock lock(mutex_);
    is_flush_due_ = false;
    const std::vector<pb::Request> full = std::exchange(full_, {});
    batch_.move_to(*frame_.mutable_calls());
    lock.unlock();
    for (const pb::Request& frame : full) visit(frame);
    if (!frame_.calls().ids().empty()) visit(frame_);
  }

  void send_batches() {
    take_batches([&](const pb::Request& frame) { session_.tell(frame); });
    // Calls that time out stay in the buffer, so the limit on open calls does not bound it.
    is_clogged_ = session_.unsent() > limits::open_call_bytes;
  }

  void on_push(pb::Reply& reply) {
    if (reply.has_served()) listener_.reachable();
    if (!reply.has_answers() || !bag::well_formed(reply.answers())) return;
    bag::for_each_answer(reply.answers(), [&](const bag::AnswerView& answer) {
      listener_.answered(answer.id, {answer.status, std::string(answer.label), std::string(answer.body)});
    });
    thread_.nudge();
  }

  void go_online() {
    go_offline(std::nullopt);
    listener_.reachable();
  }

  void go_offline(std::optional<std::string> why) {
    const std::scoped_lock lock(mutex_);
    why_offline_ = std::move(why);
  }

  void on_disconnect() {
    go_offline(absence_);
    take_batches([](const pb::Request&) {});
    listener_.broken("The connection to the bag's server broke.");
    thread_.nudge();
  }

  // Waiting cannot mend a wrong key, so the calls that wait are fetched and refused. The next one tries anew.
  void on_failure(const Error& error) {
    go_online();
    {
      const std::scoped_lock lock(mutex_);
      why_offline_ = error.what();
      has_failed_ = true;
    }
    take_batches([&](const pb::Request& frame) {
      for (const std::uint64_t id : frame.calls().ids()) listener_.answered(id, {Status::refused, {}, error.what()});
    });
  }

  Listener& listener_;
  const bool is_local_;
  const std::string absence_;

  std::mutex mutex_;
  std::optional<std::string> why_offline_;
  bool has_failed_ = false;
  bag::CallBatch batch_;
  Time boot_time_{};  // As the wall clock has it.
  std::atomic<bool> is_clogged_ = false;
  std::vector<pb::Request> full_;
  bool is_flush_due_ = false;

  pb::Request frame_;  // It takes turns with the batch, so that neither needs new memory.
  std::atomic<Duration> last_visit_{};
  Duration spin_end_{};
  bool is_spinning_ = false;
  net::Loop loop_;
  client::Session session_;
  client::LoopThread thread_;
};

}  // namespace

std::unique_ptr<Route> bag_route(Address address, Route::Listener& listener) {
  return std::make_unique<BagRoute>(std::move(address), listener);
}

}  // namespace taskbag::rpc
