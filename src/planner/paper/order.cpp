#include "planner/paper/order.h"

#include <algorithm>
#include <queue>
#include <ranges>
#include <tuple>
#include <utility>

namespace taskbag::planner::paper {
namespace {

// Paths are weighed in milliseconds, averaged over the types.
struct Standing {
  std::uint32_t level = 0;
  double up = 0;       // The heaviest path to an exit, with the task.
  double down = 0;     // The heaviest path from an entry, without it.
  double bare_up = 0;  // As `up`, if edges weigh nothing.
};

double task_weight(const Problem& problem, TaskIndex task) {
  double sum = 0;
  double count = 0;
  for (std::uint32_t type = 0; type < problem.types().size(); ++type) {
    if (problem.fit(task, type).width == 0) continue;
    sum += static_cast<double>(problem.task(task).work) / problem.types()[type].speed;
    ++count;
  }
  return sum / count;
}

double edge_weight(const Problem& problem, double bytes) {
  double sum = 0;
  for (const MachineType& type : problem.types()) sum += static_cast<double>(type.transfer(bytes));
  return sum / static_cast<double>(problem.types().size());
}

std::vector<Standing> weigh(const Problem& problem) {
  std::vector<Standing> standings(problem.size());
  std::vector<double> weights(problem.size());
  for (const TaskIndex task : problem.run_order()) {
    weights[task] = task_weight(problem, task);
    Standing& own = standings[task];
    for (const auto& [parent, bytes] : problem.parents(task)) {
      own.level = std::max(own.level, standings[parent].level + 1);
      own.down = std::max(own.down, standings[parent].down + weights[parent] + edge_weight(problem, bytes));
    }
  }
  for (const TaskIndex task : std::views::reverse(problem.run_order())) {
    Standing& own = standings[task];
    for (const auto& [child, bytes] : problem.children(task)) {
      own.up = std::max(own.up, standings[child].up + edge_weight(problem, bytes));
      own.bare_up = std::max(own.bare_up, standings[child].bare_up);
    }
    own.up += weights[task];
    own.bare_up += weights[task];
  }
  return standings;
}

std::vector<TaskIndex> reverse_post_order(const Problem& problem) {
  std::vector<TaskIndex> order;
  std::vector<bool> is_seen(problem.size());
  std::vector<std::pair<TaskIndex, std::size_t>> path;  // Each task with the number of its children visited.
  for (TaskIndex entry = 0; entry < problem.size(); ++entry) {
    if (problem.parents(entry).empty()) path.emplace_back(entry, 0);
    while (!path.empty()) {
      auto& [task, visited] = path.back();
      if (visited == problem.children(task).size()) {
        order.push_back(task);
        path.pop_back();
      } else if (const TaskIndex child = problem.children(task)[visited++].task; !is_seen[child]) {
        is_seen[child] = true;
        path.emplace_back(child, 0);
      }
    }
  }
  std::ranges::reverse(order);
  return order;
}

// `queues` holds one workflow after another. The next task is the head that has the most ahead of it.
std::vector<TaskIndex> merge(const Problem& problem, const std::vector<Standing>& standings,
                             const std::vector<TaskIndex>& queues) {
  std::vector<double> heaviest(problem.workflows().size());
  for (const TaskIndex task : queues) {
    double& path = heaviest[problem.workflow_of(task)];
    path = std::max(path, standings[task].bare_up);
  }
  std::priority_queue<std::pair<double, TaskIndex>> heads;  // With their places in `queues`: the later wins a tie.
  const auto offer = [&](std::size_t workflow, TaskIndex place) {
    const TaskIndex end = problem.first_task(workflow + 1);
    if (place == end) return;
    const double queued = static_cast<double>(end - place) / (end - problem.first_task(workflow));
    heads.emplace(heaviest[workflow] > 0 ? standings[queues[place]].up / heaviest[workflow] * queued : queued, place);
  };
  for (std::size_t workflow = 0; workflow < heaviest.size(); ++workflow) offer(workflow, problem.first_task(workflow));
  std::vector<TaskIndex> order;
  while (!heads.empty()) {
    const TaskIndex place = heads.top().second;
    heads.pop();
    order.push_back(queues[place]);
    offer(problem.workflow_of(queues[place]), place + 1);
  }
  return order;
}

}  // namespace

std::vector<TaskIndex> order_tasks(const Problem& problem, Rank rank) {
  const std::vector<Standing> standings = weigh(problem);
  std::vector<TaskIndex> order = reverse_post_order(problem);
  std::vector<std::size_t> places(order.size());
  for (std::size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  std::ranges::sort(order, {}, [&](TaskIndex task) {
    const Standing& own = standings[task];
    return std::tuple(rank == Rank::by_level ? 0 : problem.workflow_of(task), own.level, -(own.up + own.down),
                      places[task]);
  });
  return rank == Rank::dag_merge ? merge(problem, standings, order) : order;
}

}  // namespace taskbag::planner::paper
