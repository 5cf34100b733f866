#include "worker/machine.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <ranges>

#include "os/host.h"
#include "os/kernel_file.h"
#include "os/text.h"
#include "taskbag/error.h"
#include "worker/cgroup.h"
#include "worker/worker.h"

namespace taskbag::worker {

namespace {

using Limit = std::optional<std::int64_t>;

// The kernel and Slurm both write "no limit" as a word, as 0 or as -1.
void lower(std::int64_t& amount, Limit limit) {
  if (limit && *limit > 0) amount = std::min(amount, *limit);
}

Limit number_in(const std::string& path) { return os::first_number(os::read_kernel_file(path)); }

Limit number_named(const Machine& machine, std::string_view variable) {
  const auto found = machine.variables.find(variable);
  return found == machine.variables.end() ? std::nullopt : os::first_number(found->second);
}

Limit quota_in_cores(Limit quota, Limit period) {
  if (!quota || !period || *quota <= 0 || *period <= 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

std::int64_t usable_cores(const Machine& machine) {
  std::int64_t cores = machine.cores;
  for (const std::string& group : cgroups(machine.root, "cpu")) {
    const std::string both = os::read_kernel_file(group + "/cpu.max");
    std::string_view rest = both;
    const Limit quota = os::take_number(rest);
    lower(cores, quota_in_cores(quota, os::take_number(rest)));
    lower(cores, quota_in_cores(number_in(group + "/cpu.cfs_quota_us"), number_in(group + "/cpu.cfs_period_us")));
  }
  lower(cores, number_named(machine, "SLURM_CPUS_ON_NODE"));
  lower(cores, number_named(machine, "SLURM_CPUS_PER_TASK"));
  return cores;
}

std::int64_t usable_memory(const Machine& machine, std::int64_t cores) {
  std::int64_t memory = machine.memory;
  for (const std::string& group : cgroups(machine.root, "memory")) {
    lower(memory, number_in(group + "/memory.max"));
    lower(memory, number_in(group + "/memory.limit_in_bytes"));
  }
  const auto bytes_named = [&](std::string_view variable) {
    constexpr auto megabyte = static_cast<std::int64_t>(MiB);
    return std::clamp<std::int64_t>(number_named(machine, variable).value_or(0), 0, machine.memory / megabyte + 1) *
           megabyte;
  };
  lower(memory, bytes_named("SLURM_MEM_PER_NODE"));
  lower(memory, bytes_named("SLURM_MEM_PER_CPU") * cores);
  return memory;
}

std::optional<std::vector<std::string>> visible_gpus(const Machine& machine) {
  const auto found = machine.variables.find("CUDA_VISIBLE_DEVICES");
  if (found == machine.variables.end()) return std::nullopt;
  std::vector<std::string> ids;
  for (const auto part : std::views::split(found->second, ',')) {
    std::string id(part.begin(), part.end());
    std::erase(id, ' ');
    // As for CUDA, the list ends at the first entry that names no device, such as -1 or Slurm's NoDevFiles.
    if (os::first_number(id).value_or(-1) < 0 && !id.starts_with("GPU-") && !id.starts_with("MIG-")) break;
    ids.push_back(std::move(id));
  }
  return ids;
}

std::int64_t usable_gpus(const Machine& machine) {
  if (const auto visible = visible_gpus(machine)) return std::ssize(*visible);
  if (machine.variables.contains("SLURM_JOB_ID"))
    return 0;  // It lists those that it has granted. The rest are others'.
  constexpr std::string_view prefix = "nvidia";
  std::error_code ignored;
  return std::ranges::count_if(std::filesystem::directory_iterator(machine.root + "/dev", ignored), [&](auto& entry) {
    const std::string name = entry.path().filename();
    return name.starts_with(prefix) && os::first_number(name.substr(prefix.size()));
  });
}

}  // namespace

Machine this_machine() {
  Machine machine{.memory = static_cast<std::int64_t>(os::physical_memory())};
  std::array<cpu_set_t, 8> mask{};  // One set has room for only 1,024 cores.
  if (::sched_getaffinity(0, sizeof mask, mask.data()) == 0) machine.cores = CPU_COUNT_S(sizeof mask, mask.data());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    const std::size_t equals = entry.find('=');
    machine.variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return machine;
}

bag::Resources usable_resources(const Machine& machine) {
  bag::Resources resources;
  const std::int64_t cores = usable_cores(machine);
  resources.set(bag::Resources::cores, cores);
  resources.set(bag::Resources::memory, usable_memory(machine, cores));
  resources.set(bag::Resources::gpus, usable_gpus(machine));
  return resources;
}

bag::Resources detect_resources() { return usable_resources(this_machine()); }

std::vector<std::string> gpu_ids(const Machine& machine, std::int64_t count) {
  std::vector<std::string> ids = visible_gpus(machine).value_or(std::vector<std::string>());
  if (ids.empty()) {
    for (std::int64_t id = 0; id < count; ++id) ids.push_back(std::to_string(id));
  }
  if (std::ssize(ids) < count) {
    throw Error(ErrorCode::bad_input,
                fmt::format("The worker is to have {} GPUs, but CUDA_VISIBLE_DEVICES lists {}. Change one of them.",
                            count, os::counted(ids.size(), "device")));
  }
  ids.resize(static_cast<std::size_t>(count));
  return ids;
}

}  // namespace taskbag::worker
