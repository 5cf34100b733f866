#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace taskbag::worker {

// The directories of this process's cgroup and of each one above it, for one controller of version 1 or 2.
// In a container some may not exist. `root` is what /proc and /sys are under.
std::vector<std::string> cgroups(const std::string& root, std::string_view controller);

}  // namespace taskbag::worker
