#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bag/resources.h"
#include "fleet/tool.h"

namespace taskbag::fleet {

// Where machines come from, and how their workers find the bag. It is plain data, so that it can be stored.
struct Source {
  std::string kind;   // "local", "command" or "slurm".
  std::string start;  // Scripts for /bin/sh. `list` is optional.
  std::string stop;
  std::string list;
  std::vector<std::string> sbatch_arguments;
  std::string directory;            // Where tools and workers start.
  std::string logs;                 // A directory, which is made when it is needed.
  std::vector<std::string> worker;  // The program, "worker", and the options that all of them get.
  std::string access;               // The file with the workers' key, if they come over the network.
  std::int64_t timeout = 0;         // For each tool, in microseconds.
};

// A machine to start, with one worker on it.
struct Order {
  std::string label;  // Letters, digits and dashes, and never used before. It is the worker's name and --allocation.
  std::string type;
  bag::Resources size;  // Cores, memory and GPUs. What is 0 is left to the machine.
  std::optional<Duration> time_limit;
  std::vector<std::string> worker_arguments;
};

struct Listing {
  struct Machine {
    bool is_pending = false;
    std::string note;  // Why it is pending, in the provider's words.
    bool is_too_large = false;
  };
  std::string failure;
  std::map<std::string, Machine> machines;  // By label.
};

// Starts and stops machines. Each callback is called later by the loop, unless the provider is destroyed first.
// Machines outlive their provider.
class Provider {
 public:
  using Listed = std::function<void(const Listing&)>;

  virtual ~Provider() = default;

  // Success means that the machine is on its way. After a failure it may exist all the same, so stop it.
  virtual void start(const Order& order, Done done) = 0;
  // Of the order only the label and the type count. A machine that is gone, or never was, is no failure.
  virtual void stop(const Order& order, Done done) = 0;

  virtual bool can_list() const = 0;
  // The machines whose labels start with `prefix`.
  virtual void list(const std::string& prefix, Listed listed) = 0;

  // What start() would do, as a user would type it.
  virtual std::string preview(const Order& order) const = 0;
};

std::unique_ptr<Provider> make_provider(net::Loop& loop, const Source& source);

// The words of the worker's command, with the order's size and time limit unless the worker `finds_its_limits`.
std::vector<std::string> worker_words(const Source& source, const Order& order, bool finds_its_limits = false);

// Where the local and Slurm providers put what a worker prints. The caller removes it when the machine is gone.
std::string log_path(const Source& source, const std::string& label);
// The same, once its directory is there if that can be made.
std::string prepared_log_path(const Source& source, const std::string& label);

std::unique_ptr<Provider> local_provider(net::Loop& loop, const Source& source);
std::unique_ptr<Provider> command_provider(net::Loop& loop, const Source& source);

}  // namespace taskbag::fleet
