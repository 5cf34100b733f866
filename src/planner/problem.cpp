#include "planner/problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "os/text.h"
#include "taskbag/limits.h"
#include "workflow/refusal.h"

namespace taskbag::planner {

namespace {

using workflow::refuse;

constexpr double longest_millis = 1e15;  // So that sums of times stay exact.

std::uint32_t width_on(const MachineType& type, const Workflow::Task& task) {
  const double share = type.memory == 0 ? 0 : static_cast<double>(task.memory) / static_cast<double>(type.memory);
  if (task.cores > type.cores || share > 1 || type.available == 0) return 0;
  std::uint32_t width = std::max({task.cores, static_cast<std::uint32_t>(std::ceil(share * type.cores)), 1U});
  for (const auto& [name, need] : task.extras) {
    const auto has = type.extras.find(name);
    if (has == type.extras.end() || has->second < need) return 0;
    width = std::max(width, static_cast<std::uint32_t>(((need * type.cores) + has->second - 1) / has->second));
  }
  return width;
}

void check_size(const std::vector<Workflow>& workflows, const Market& market) {
  std::size_t tasks = 0;
  double work = 0;
  double bytes = 0;
  for (const Workflow& workflow : workflows) {
    if (workflow.tasks.empty()) refuse("{} has no tasks, so there is nothing to plan.", workflow.name);
    tasks += workflow.tasks.size();
    for (const Workflow::Task& task : workflow.tasks) work += static_cast<double>(task.work);
    for (const Workflow::Edge& edge : workflow.edges) bytes += edge.bytes;
  }
  if (workflows.empty()) refuse("There is no workflow to plan.");
  if (tasks > limits::plan_tasks || workflows.size() > limits::plan_workflows) {
    refuse("A plan can have at most {} in {}. Plan fewer at once.", os::counted(limits::plan_tasks, "task"),
           os::counted(limits::plan_workflows, "workflow"));
  }
  for (const MachineType& type : market.types) {
    const auto waits = static_cast<double>(tasks) * static_cast<double>(type.boot);
    if (!((work / type.speed) + (2 * bytes / type.bandwidth) + waits <= longest_millis)) {
      refuse(R"(On "{}" the work would take over 30,000 years. Check the runtimes, the sizes and that machine.)",
             type.name);
    }
  }
}

}  // namespace

Problem::Problem(std::vector<Workflow> workflows, Market market)
    : workflows_(std::move(workflows)), market_(std::move(market)) {
  check_size(workflows_, market_);
  for (std::uint32_t index = 0; index < workflows_.size(); ++index) {
    first_tasks_.push_back(size());
    workflow_of_.resize(size() + workflows_[index].tasks.size(), index);
    for (const Workflow::Task& task : workflows_[index].tasks) fit_task(workflows_[index], task);
  }
  first_tasks_.push_back(size());
  parents_ = link(&Workflow::Edge::child, &Workflow::Edge::parent);
  children_ = link(&Workflow::Edge::parent, &Workflow::Edge::child);
  order_tasks();

  const auto boot = static_cast<double>(std::ranges::min_element(types(), {}, &MachineType::boot)->boot);
  std::vector<double> ends(size(), boot);
  alone_.resize(workflows_.size());
  for (const TaskIndex task : run_order_) {
    for (const Link& parent : parents(task)) ends[task] = std::max(ends[task], ends[parent.task]);
    ends[task] += least_runtime(task);
    alone_[workflow_of(task)] = std::max(alone_[workflow_of(task)], ends[task]);
  }
}

double Problem::least_makespan() const { return std::ranges::max(alone_); }

void Problem::fit_task(const Workflow& workflow, const Workflow::Task& task) {
  double runtime = INFINITY;
  double money = INFINITY;
  for (const MachineType& type : types()) {
    const Fit& fit = fits_.emplace_back(Fit{type.runtime(task.work), width_on(type, task)});
    if (fit.width == 0) continue;
    const double exact = static_cast<double>(task.work) / type.speed;
    runtime = std::min(runtime, exact);
    money = std::min(money, exact * type.price_per_milli() * fit.width / type.cores);
  }
  if (std::isinf(runtime)) {
    std::string needs = os::counted(task.cores, "core");
    if (task.memory != 0) needs += " and " + os::format_size(task.memory) + " of memory";
    for (const auto& [name, need] : task.extras) needs += fmt::format(" and {} {}", need, name);
    refuse("{} of {} needs {}, and no machine has that. Add a larger one to the machines file.", task.id, workflow.name,
           needs);
  }
  least_runtimes_.push_back(runtime);
  least_money_ += money;
}

Problem::Links Problem::link(TaskIndex Workflow::Edge::* from, TaskIndex Workflow::Edge::* to) const {
  Links links;
  links.starts.resize(size() + 1);
  for (std::size_t index = 0; index < workflows_.size(); ++index) {
    std::vector<Workflow::Edge> edges = workflows_[index].edges;
    std::ranges::sort(edges, {}, [&](const Workflow::Edge& edge) { return std::pair(edge.*from, edge.*to); });
    for (const Workflow::Edge& edge : edges) {
      ++links.starts[first_task(index) + edge.*from + 1];
      links.all.push_back({first_task(index) + edge.*to, edge.bytes});
    }
  }
  std::partial_sum(links.starts.begin(), links.starts.end(), links.starts.begin());
  links.all.emplace_back();
  return links;
}

void Problem::order_tasks() {
  std::vector<std::size_t> unplaced_parents(size());
  exits_.resize(workflows_.size());
  for (TaskIndex task = 0; task < size(); ++task) {
    unplaced_parents[task] = parents(task).size();
    if (parents(task).empty()) run_order_.push_back(task);
    if (children(task).empty()) exits_[workflow_of(task)].push_back(task);
  }
  for (std::size_t next = 0; next < run_order_.size(); ++next) {
    for (const Link& child : children(run_order_[next])) {
      if (--unplaced_parents[child.task] == 0) run_order_.push_back(child.task);
    }
  }
}

}  // namespace taskbag::planner
