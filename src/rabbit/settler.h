#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "rabbit/publisher.h"

namespace taskbag::rabbit {

// Ends the leases of one channel's tasks. RabbitMQ cannot publish and acknowledge in one step, so whatever follows from
// a task is confirmed first: a crash in between repeats it, and loses nothing. It needs the loop's mutex.
class Settler {
 public:
  // Called once, perhaps at once. The error is null if the broker has the acknowledgement.
  using OnSettled = std::function<void(const Error* error)>;

  Settler(Publisher& publisher, Connection& connection, Channel& channel)
      : publisher_(publisher), connection_(connection), channel_(channel) {}

  // False if the task is not to run now. It has then been moved to a delay, or to the dead queue.
  bool admits(Held& task);

  // If the results are refused, the task has failed.
  void finish(Held&& task, const Results& results, OnSettled on_settled);
  void fail(Held&& task, std::string_view reason, OnSettled on_settled);
  // To the back of its queue, because the broker would count a requeue as a loss.
  void give_back(Held&& task);

  // `lock` holds the loop's mutex. Waits for what is under way, for as long as that makes progress.
  void drain(std::unique_lock<std::mutex>& lock);

 private:
  struct Settlement;
  using Shared = std::shared_ptr<Settlement>;

  Shared begin(Held&& task, OnSettled on_settled);
  Publisher::OnConfirm awaiting(const Shared& settlement);
  void retry(const Shared& settlement, std::string_view reason);
  void bury(const Shared& settlement, std::string_view reason);
  void advance(const Shared& settlement);
  void send_acks();
  void conclude(const Settlement& settlement, const Error* error);
  Error lost_lease() const;

  Publisher& publisher_;
  Connection& connection_;
  Channel& channel_;
  std::vector<Shared> acknowledged_;
  bool is_asking_ = false;
  Duration next_blame_{};
  std::uint64_t begun_ = 0;
  std::uint64_t concluded_ = 0;
  std::condition_variable drained_;
};

}  // namespace taskbag::rabbit
