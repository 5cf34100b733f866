#include "planner/paper/partial_plan.h"

#include <algorithm>
#include <array>
#include <span>

namespace taskbag::planner::paper {
namespace {

using Placement = PartialPlan::Placement;

// The most machines that are tried for the parents' data on them. Each costs a pass over the parents.
constexpr std::size_t most_hosts = 16;

double utilisation_of(const Placement& placement) {
  return static_cast<double>(placement.busy) /
         static_cast<double>(std::max<Millis>(placement.released - placement.rented, 1));
}

bool is_no_worse(const Placement& a, const Placement& b) {
  return a.finish <= b.finish && a.added_money <= b.added_money;
}

}  // namespace

PartialPlan::PartialPlan(const Problem& problem, const std::vector<std::uint32_t>& slots)
    : problem_(&problem), slots_(&slots), uses_(problem.types().size()), finishes_(problem.workflows().size()) {}

Arrival PartialPlan::arrival_at(TaskIndex task, std::uint32_t machine) const {
  Arrival arrival;
  for (const auto& [parent, bytes] : problem_->parents(task)) {
    const Output& output = output_of(parent);
    const MachineType& source = problem_->types()[machines_[output.machine].type];
    arrival.add(output.end, bytes, output.machine == machine ? nullptr : &source);
  }
  return arrival;
}

void PartialPlan::try_machine(const Step& step, std::uint32_t index, const Arrival& arrival,
                              std::vector<Placement>& placements) const {
  const bool is_new = index == machines_.size();
  const Machine machine = is_new ? Machine{.type = step.type} : machines_[index];
  const MachineType& type = problem_->types()[machine.type];
  const Problem::Fit& fit = problem_->fit(step.task, machine.type);
  if (fit.width == 0) return;

  Placement placement{.machine = index, .type = machine.type};
  const Millis ready = arrival.ready(type);
  Millis start = is_new ? ready : never;
  for (std::uint32_t core = 0; core + fit.width <= type.cores && start > ready; core += fit.width) {
    const Millis free_from = std::ranges::max(std::span(&free_from_[machine.first_core + core], fit.width));
    if (free_from >= start) continue;
    start = std::max(free_from, ready);
    placement.core = core;
  }
  const Millis download = arrival.download(type);
  placement.end = start + fit.runtime;
  placement.finish = std::max(placement.end, finishes_[problem_->workflow_of(step.task)]);
  placement.rented = std::min(machine.rented, start - type.boot - (problem_->bills_transfers() ? download : 0));
  placement.released = std::max(machine.released, placement.end);
  placement.added_quanta = type.quanta(placement.released - placement.rented) - machine.quanta;
  placement.added_money = type.price * static_cast<double>(placement.added_quanta);

  const auto rival = std::ranges::find_if(placements, [&](const auto& other) { return is_no_worse(other, placement); });
  if (rival != placements.end() && !is_no_worse(placement, *rival)) return;
  placement.busy = machine.busy + ((download + fit.runtime + step.upload) * fit.width / type.cores);
  placement.utilisation = (utilisation_ - machine.utilisation + utilisation_of(placement)) /
                          static_cast<double>(machines_.size() + (is_new ? 1 : 0));
  if (rival != placements.end() && rival->utilisation <= placement.utilisation) return;
  std::erase_if(placements, [&](const Placement& other) { return is_no_worse(placement, other); });
  placements.push_back(placement);
}

std::uint64_t PartialPlan::list_placements(const Step& step, std::vector<Placement>& placements) const {
  placements.clear();
  const auto parents = problem_->parents(step.task);
  std::array<std::uint32_t, most_hosts> hosts{};
  std::size_t host_count = 0;
  const auto is_tried = [&](std::uint32_t machine) {
    return std::ranges::count(std::span(hosts.data(), host_count), machine) > 0;
  };
  // Any other host must not be taken for a machine without the data, or the times would be wrong.
  std::vector<bool> is_host(parents.size() > most_hosts ? machines_.size() : 0);
  for (const Problem::Link& parent : parents) {
    const std::uint32_t host = output_of(parent.task).machine;
    if (!is_host.empty()) is_host[host] = true;
    if (host_count == most_hosts || is_tried(host)) continue;
    hosts[host_count++] = host;
    try_machine(step, host, arrival_at(step.task, host), placements);
  }

  const auto count = static_cast<std::uint32_t>(machines_.size());
  const Arrival from_afar = arrival_at(step.task, count);
  std::uint64_t work = (host_count + 1) * (parents.size() + 1);
  const auto try_other = [&](std::uint32_t machine) {
    if (is_tried(machine)) return;
    const bool has_data = !is_host.empty() && is_host[machine];
    try_machine(step, machine, has_data ? arrival_at(step.task, machine) : from_afar, placements);
    work += 1 + (problem_->types()[machines_[machine].type].cores / 4) + (has_data ? parents.size() : 0);
  };
  const TypeUse& use = uses_[step.type];
  if (count <= step.window) {
    for (std::uint32_t machine = 0; machine < count; ++machine) try_other(machine);
  } else {
    const std::size_t first = step.task * step.window % count;
    for (std::size_t at = first; at < first + step.window; ++at) {
      try_other(static_cast<std::uint32_t>(at < count ? at : at - count));
    }
    if (use.machines > 0) try_other(use.newest);
  }
  if (use.machines < problem_->types()[step.type].available) try_machine(step, count, from_afar, placements);
  return work;
}

Score PartialPlan::score_with(const Placement& placement) const {
  Score score{.makespan = std::max(makespan_, placement.end)};
  for (std::uint32_t type = 0; type < uses_.size(); ++type) {
    const std::int64_t quanta = uses_[type].quanta + (type == placement.type ? placement.added_quanta : 0);
    score.money += problem_->types()[type].price * static_cast<double>(quanta);
  }
  return score;
}

void PartialPlan::place(TaskIndex task, const Placement& placement) {
  TypeUse& use = uses_[placement.type];
  if (placement.machine == machines_.size()) {
    machines_.push_back({.type = placement.type, .first_core = static_cast<std::uint32_t>(free_from_.size())});
    free_from_.resize(free_from_.size() + problem_->types()[placement.type].cores);
    ++use.machines;
    use.newest = placement.machine;
  }
  use.quanta += placement.added_quanta;

  Machine& machine = machines_[placement.machine];
  machine.rented = placement.rented;
  machine.released = placement.released;
  machine.busy = placement.busy;
  machine.quanta += placement.added_quanta;
  utilisation_ -= machine.utilisation;
  machine.utilisation = utilisation_of(placement);
  utilisation_ += machine.utilisation;
  std::fill_n(&free_from_[machine.first_core + placement.core], problem_->fit(task, machine.type).width, placement.end);

  const std::uint32_t slot = (*slots_)[task];
  if (slot >= outputs_.size()) outputs_.resize(slot + 1);
  outputs_[slot] = {.end = placement.end, .machine = placement.machine};
  finishes_[problem_->workflow_of(task)] = placement.finish;
  makespan_ = std::max(makespan_, placement.end);
}

std::vector<Layout::Machine> PartialPlan::machines() const {
  std::vector<Layout::Machine> machines;
  machines.reserve(machines_.size());
  for (const Machine& machine : machines_) machines.push_back({.type = machine.type});
  return machines;
}

std::size_t PartialPlan::bytes() const {
  return std::span(machines_).size_bytes() + std::span(free_from_).size_bytes() + std::span(outputs_).size_bytes() +
         std::span(uses_).size_bytes() + std::span(finishes_).size_bytes();
}

std::vector<std::uint32_t> assign_slots(const Problem& problem, const std::vector<TaskIndex>& order) {
  std::vector<std::uint32_t> slots(problem.size());
  std::vector<std::uint32_t> placed_children(problem.size());
  std::vector<std::uint32_t> vacant;
  std::uint32_t count = 0;
  for (const TaskIndex task : order) {
    for (const Problem::Link& parent : problem.parents(task)) {
      if (++placed_children[parent.task] == problem.children(parent.task).size()) vacant.push_back(slots[parent.task]);
    }
    if (vacant.empty()) vacant.push_back(count++);
    slots[task] = vacant.back();
    if (!problem.children(task).empty()) vacant.pop_back();
  }
  return slots;
}

}  // namespace taskbag::planner::paper
