#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "bag/resources.h"

namespace taskbag::worker {

// Everything that decides what a process may use.
struct Machine {
  std::string root;        // What /proc, /sys and /dev are under.
  std::int64_t cores = 1;  // In its affinity mask.
  std::int64_t memory = 0;
  std::map<std::string, std::string, std::less<>> variables;
};

Machine this_machine();

bag::Resources usable_resources(const Machine& machine);

// The names by which `count` GPUs are handed to tasks. Throws `bad_input` if CUDA_VISIBLE_DEVICES lists fewer.
std::vector<std::string> gpu_ids(const Machine& machine, std::int64_t count);

}  // namespace taskbag::worker
