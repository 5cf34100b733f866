#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "bag/resources.h"
#include "client/session.h"
#include "net/loop.h"

namespace taskbag::worker {

// The cores, memory and GPUs that this process may use, going by its affinity, its cgroup and Slurm.
bag::Resources detect_resources();

// A program that makes a Worker calls this first in main(), and exits with the result if there is one: the worker's
// guardian is the same program, started again.
std::optional<int> run_guardian_if_asked(int argc, char** argv);

class Stage;

// Runs the commands that a bag sends it, and holds their results for as long as no server is there to take them.
class Worker {
 public:
  struct Options {
    std::string name;
    bag::Resources resources;
    bool is_private = false;
    std::optional<Duration> idle_timeout;
    std::string allocation;  // The label of the machine, if it is one that can be taken away.
    std::uint64_t plan = 0;  // The run of a plan that has rented it, and its number there.
    std::uint32_t machine = 0;
    std::optional<Duration> ends_at;                    // By os::uptime().
    std::shared_ptr<Stage> stage;                       // If it shares no files with its jobs.
    std::function<void(const std::string&)> on_notice;  // Optional: joined, lost the server, and the like.
    // Called by the loop once it has drained or stopped, and its results are delivered or cannot be.
    std::function<void()> on_done;
  };

  // A session that gives up throws out of the loop.
  Worker(net::Loop& loop, const Address& address, Options options);
  // No task, and no descendant of one, is left when this returns.
  ~Worker();

  ClientId id() const;

  // Gives back the tasks that have not started, and finishes the others.
  void drain();
  // Ends the running tasks too, and reports them as lost.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taskbag::worker
