#include <fmt/core.h>

#include <unordered_map>

#include "client/loop_thread.h"
#include "client/patience.h"
#include "rabbit/backend.h"
#include "rabbit/feed.h"
#include "rabbit/fetcher.h"
#include "rabbit/settler.h"

namespace taskbag::rabbit {

namespace {

using namespace std::chrono_literals;

[[noreturn]] void refuse(std::string_view what, std::string_view remedy) {
  throw Error(ErrorCode::bad_input, fmt::format("RabbitMQ cannot {}. {}, or keep the queue in a bag.", what, remedy));
}

// What a thread waits for. The callbacks may outlast its patience.
class Errands {
 public:
  Publisher::OnConfirm add() {
    ++state_->open;
    return [state = state_](const Error* error) {
      if (error != nullptr) state->error = *error;
      if (--state->open == 0) state->done.notify_one();
    };
  }

  // False if the time ran out. Throws the error of one that failed.
  bool await(std::unique_lock<std::mutex>& lock, Duration timeout = forever) {
    if (!client::wait_for(state_->done, lock, timeout, [&] { return state_->open == 0; })) return false;
    if (state_->error) throw Error(*state_->error);
    return true;
  }

 private:
  struct State {
    std::size_t open = 0;
    std::optional<Error> error;
    std::condition_variable done;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

class Broker : public client::Broker {
 public:
  explicit Broker(const Address& address)
      : publisher_(loop_, address),
        connection_(loop_, address, "taker"),
        fetcher_(connection_, address.patience, [this](const Place& place, Held&& held) {
          place.kind == Place::Kind::ready ? settler_.give_back(std::move(held)) : leave(held.delivery);
        }) {
    std::unique_lock lock(loop_.mutex());
    publisher_.connection().await_open(lock);
  }

  ~Broker() override {
    std::unique_lock lock(loop_.mutex());
    settler_.drain(lock);
    connection_.close(lock, 1s);
    publisher_.connection().close(lock, 200ms);
  }

  std::optional<QueueTaskId> put(std::string_view queue, std::string_view payload, const PutOptions& options,
                                 Duration timeout) override {
    std::unique_lock lock(loop_.mutex());
    Errands errands;
    const QueueTaskId id = publisher_.put(queue, payload, options, errands.add());
    publisher_.connection().flush();
    return errands.await(lock, timeout) ? std::optional(id) : std::nullopt;
  }

  std::unique_ptr<client::Feed> feed(std::string_view queue, const PutOptions& options, std::uint64_t window,
                                     client::Feed::Listener* listener) override {
    if (listener != nullptr) refuse("tell a Master how its tasks end", "Have the workers put their results on a queue");
    return rabbit::feed(loop_.mutex(), publisher_, queue, options, window);
  }

  std::vector<Taken> take(std::string_view queue, std::size_t most, Duration timeout) override {
    check_task_queue(queue);
    const Duration deadline = client::deadline_after(timeout);
    std::vector<Taken> taken;
    std::unique_lock lock(loop_.mutex());
    while (taken.size() < most) {
      std::optional<Held> task;
      try {
        task = fetcher_.fetch(lock, {std::string(queue)}, taken.empty() ? deadline : Duration());
      } catch (const Error&) {
        if (taken.empty()) throw;
      }
      if (!task) break;
      if (!settler_.admits(*task)) continue;
      const TaskNote note = note_in(task->delivery);
      taken.push_back({{note.id, note.attempt(), ++last_lease_}, task->delivery.body});
      leased_.emplace(last_lease_, std::move(*task));
    }
    return taken;
  }

  std::optional<std::string> read(std::string_view, Duration) override {
    refuse("show a task without taking it", "Use take()");
  }

  // A lost lease is thrown, with its cause.
  bool finish(std::string_view, std::span<const Lease> leases, const Results& results) override {
    std::unique_lock lock(loop_.mutex());
    Errands errands;
    for (const Lease& lease : leases) settler_.finish(end(lease), results, errands.add());
    return errands.await(lock);
  }

  bool fail(std::string_view, const Lease& lease, std::string_view reason) override {
    std::unique_lock lock(loop_.mutex());
    Errands errands;
    settler_.fail(end(lease), reason, errands.add());
    return errands.await(lock);
  }

  void give_back(std::string_view, const Lease& lease) override {
    const std::scoped_lock lock(loop_.mutex());
    settler_.give_back(end(lease));
  }

  std::optional<Listed> await(std::string_view queue, QueueTaskId id, Duration timeout) override {
    const Place place = answer_place(queue, id);
    std::unique_lock lock(loop_.mutex());
    std::optional<Held> ending = fetcher_.fetch(lock, place, client::deadline_after(timeout));
    if (!ending) return std::nullopt;
    leave(ending->delivery);
    return ending_in(std::move(ending->delivery), id);
  }

  void forget(std::string_view queue, QueueTaskId id) override {
    const std::optional<Listed> ending = await(queue, id, {});
    if (!ending || ending->stage != Stage::answered) return;
    std::unique_lock lock(loop_.mutex());
    fetcher_.remove(lock, answer_place(queue, id));
    Errands errands;
    publisher_.send(ending_parcel(queue, {id, Stage::gone}), errands.add());
    errands.await(lock);
  }

  std::vector<Listed> list(std::string_view, const ListOptions&) override {
    refuse("list a queue's tasks", "Count them with rabbitmqctl list_queues");
  }

  std::vector<GroupMember> workers(std::string_view) override {
    refuse("list a group of workers", "See rabbitmqctl list_consumers");
  }

 private:
  static Place answer_place(std::string_view queue, QueueTaskId id) {
    check_task_queue(queue);
    return {std::string(queue), Place::Kind::answer, id};
  }

  Held end(const Lease& lease) { return std::move(leased_.extract(lease.tag).mapped()); }

  // For the next reader.
  void leave(const Delivery& answer) {
    fetcher_.channel().requeue(answer);
    connection_.flush();
  }

  net::Loop loop_;
  Publisher publisher_;
  Connection connection_;
  Fetcher fetcher_;
  Settler settler_{publisher_, connection_, fetcher_.channel()};
  std::unordered_map<std::uint64_t, Held> leased_;
  std::uint64_t last_lease_ = 0;
  client::LoopThread thread_{loop_};
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): client::Backend fixes the signature.
std::shared_ptr<client::Broker> connect(Address address) { return std::make_shared<Broker>(address); }

}  // namespace taskbag::rabbit
