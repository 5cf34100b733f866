#include "worker/cgroup.h"

#include <fmt/core.h>

#include <sstream>

#include "os/kernel_file.h"

namespace taskbag::worker {

std::vector<std::string> cgroups(const std::string& root, std::string_view controller) {
  std::string mount = root + "/sys/fs/cgroup";
  std::string group;
  std::istringstream lines(os::read_kernel_file(root + "/proc/self/cgroup"));
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path)) {
    if (controllers.empty()) group = path;
    // Where both versions are mounted, a controller that version 1 lists belongs to it.
    if (fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) != std::string::npos) {
      mount += fmt::format("/{}", controller);
      group = path;
      break;
    }
  }
  std::vector<std::string> directories;
  for (; group.starts_with('/') && group != "/"; group.resize(group.rfind('/'))) directories.push_back(mount + group);
  directories.push_back(mount);
  return directories;
}

}  // namespace taskbag::worker
