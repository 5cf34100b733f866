#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "net/loop.h"

namespace taskbag::fleet {

struct Invocation {
  std::string name;  // What messages call it.
  std::vector<std::string> argv;
  std::vector<std::string> env;  // NAME=VALUE, on top of this process's.
  std::string input;
};

struct Outcome {
  std::string failure;  // In the tool's own words. Empty if it succeeded.
  std::string output;
  bool timed_out = false;
  bool never_ran = false;     // After any other failure it may have had its effect all the same.
  bool is_too_large = false;  // A provider's verdict on a start: a smaller machine might be had.
};

using Done = std::function<void(const Outcome&)>;

// Runs other programs, such as sbatch, without blocking the loop.
class Tools {
 public:
  // Each starts in `directory`, unless that is empty, and is killed after `timeout`.
  Tools(net::Loop& loop, std::string directory, Duration timeout);
  // Kills those that still run, and calls nothing.
  ~Tools();

  // `done` is called later, by the loop. What the program leaves in the background is not waited for.
  void run(const Invocation& invocation, Done done);
  // The same for something that needed no program.
  void answer(Outcome outcome, Done done);

 private:
  struct Run;
  void reap();

  const std::string directory_;
  const Duration timeout_;
  std::list<Run> runs_;
  net::Timer next_look_;
};

// The last few lines of a file, as one line. Empty if it cannot be read.
std::string last_lines(const std::string& path);

}  // namespace taskbag::fleet
