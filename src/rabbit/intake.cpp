#include <algorithm>
#include <thread>

#include "os/clock.h"
#include "rabbit/backend.h"
#include "rabbit/inbox.h"
#include "rabbit/settler.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;

class Intake : public client::Intake {
 public:
  Intake(const Address& address, Work work, ConsumerOptions options)
      : work_(std::move(work)),
        options_(std::move(options)),
        patience_(address.patience),
        connection_(loop_, address, "consumer " + options_.name, {.on_read = [this] { inbox_.wake(); }}),
        publisher_(loop_, address) {
    std::unique_lock lock(loop_.mutex());
    connection_.await_open(lock);
    try {
      while (workers_.size() < options_.threads) workers_.emplace_back([this] { run_tasks(); });
    } catch (...) {
      inbox_.close();  // So that those which did start can be joined.
      throw;
    }
  }

  ~Intake() override {
    Intake::stop();
    workers_.clear();
    std::unique_lock lock(loop_.mutex());
    inbox_.drain(lock);
    settler_.drain(lock);
    connection_.close(lock, 1s);
    publisher_.connection().close(lock, 200ms);
  }

  void add(std::string_view queue) override {
    check_task_queue(queue);
    std::unique_lock lock(loop_.mutex());
    inbox_.listen(lock, std::string(queue), patience_);
  }

  std::uint64_t wait(std::uint64_t count) override {
    std::unique_lock lock(loop_.mutex());
    while (finished_ < count && !is_stopped_) {
      awaited_ = std::min(awaited_, count);
      progress_.wait(lock);
    }
    return finished_;
  }

  void stop() override {
    const std::scoped_lock lock(loop_.mutex());
    is_stopped_ = true;
    inbox_.close();
    progress_.notify_all();
  }

 private:
  void run_tasks() {
    std::unique_lock lock(loop_.mutex());
    while (const auto running = inbox_.start(lock)) {
      const Held& task = **running;
      const TaskNote note = note_in(task.delivery);
      lock.unlock();
      const Duration start = os::uptime();
      Results results;
      const auto failure = work_({task.delivery.body, note.id, note.attempt(), task.queue}, results);
      const Duration time_taken = os::uptime() - start;
      lock.lock();
      if (failure) {
        settler_.fail(inbox_.end(*running, time_taken), *failure, {});
      } else {
        settler_.finish(inbox_.end(*running, time_taken), results, [this](const Error* error) { count(error); });
      }
    }
  }

  void count(const Error* error) {
    if (error != nullptr || ++finished_ < awaited_) return;
    awaited_ = UINT64_MAX;
    progress_.notify_all();
  }

  // A task that the broker took back, and that is still running here, goes on under the new lease.
  bool admits(Held& task) {
    const Delivery& again = task.delivery;
    if (!again.is_redelivered) return settler_.admits(task);
    const auto running = std::ranges::find_if(inbox_.running(), [&](const Held& each) {
      return !inbox_.channel().holds(each.delivery) && each.queue == task.queue &&
             each.delivery.properties.message_id == again.properties.message_id && each.delivery.body == again.body;
    });
    if (running == inbox_.running().end()) return settler_.admits(task);
    running->delivery.consumer = again.consumer;
    running->delivery.tag = again.tag;
    running->delivery.life = again.life;
    return false;
  }

  const Work work_;
  const ConsumerOptions options_;
  const Duration patience_;
  net::Loop loop_;
  Connection connection_;
  Publisher publisher_;
  Declarer declarer_{connection_};
  Inbox inbox_{
      loop_,
      thread_,
      connection_,
      {options_.threads, options_.prefetch},
      {.declare = [this](const std::string& queue, const auto& on_found,
                         const auto& on_failure) { declarer_.declare(Place{queue}.shapes(), on_found, on_failure); },
       .admits = [this](Held& task) { return admits(task); },
       .give_back = [this](Held&& task) { settler_.give_back(std::move(task)); },
       .loses_when_cancelled = true}};
  Settler settler_{publisher_, connection_, inbox_.channel()};
  std::uint64_t finished_ = 0;
  std::uint64_t awaited_ = UINT64_MAX;
  bool is_stopped_ = false;
  std::condition_variable progress_;
  client::LoopThread thread_{loop_};
  std::vector<std::jthread> workers_;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): client::Backend fixes the signature.
std::unique_ptr<client::Intake> consume(Address address, client::Intake::Work work, ConsumerOptions options) {
  if (!options.group.empty()) {
    throw Error(ErrorCode::bad_input, "RabbitMQ keeps no groups of workers. Leave the group empty, or use a bag.");
  }
  return std::make_unique<Intake>(address, std::move(work), std::move(options));
}

}  // namespace taskbag::rabbit
