#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "net/loop.h"
#include "os/spawn.h"
#include "worker/capture.h"
#include "worker/event_batch.h"
#include "worker/oom_kills.h"
#include "worker/order.h"

namespace taskbag::worker {

// One attempt, from its start to its result. It is over when its main process has exited and its pipes are closed.
class Task {
 public:
  // What the tasks of a guardian share.
  struct Surroundings {
    net::Loop& loop;
    EventBatch& events;
    os::Spawner spawner;
    OomKills oom_kills;
    // Called once for each task, from any of its methods or by the loop. It must not destroy the task.
    std::function<void(Ticket)> on_over;
  };

  Task(Surroundings& surroundings, Order order);

  // `gpus` becomes CUDA_VISIBLE_DEVICES.
  void start(const std::optional<std::string>& gpus);
  // In place of start(), with a result that says why.
  void refuse(pb::Result result);
  // The main process has been reaped.
  void exited(int status, const rusage& usage);
  // Ends it as LOST, unless its outcome is known already.
  void stop();

  const Order& order() const { return order_; }
  pid_t pid() const { return pid_; }  // 0 if there is no main process, or no longer one.
  bool is_over() const { return phase_ == Phase::over; }
  Capture& capture() { return capture_; }

  // Only once it is over.
  pb::Result take_result();

 private:
  enum class Phase { running, ending, over };

  Duration time_allowed() const;
  void on_deadline();
  void check_memory();
  void terminate();
  void kill();
  void finish();
  bool has_verdict() const { return result_.state() != pb::RUNNING; }
  void judge(pb::State state, pb::Cause cause, std::string detail);
  void judge_exit(int status);
  void judge_call();

  Surroundings& surroundings_;
  Order order_;
  pb::Result result_;
  Phase phase_ = Phase::running;
  pid_t pid_ = 0;
  os::Fd call_;
  std::int64_t oom_kills_before_ = 0;
  Capture capture_;
  net::Timer deadline_;  // Its timeout while it runs, and then the end of its grace.
  net::Timer memory_check_;
};

}  // namespace taskbag::worker
