#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "planner/machine.h"
#include "taskbag/ids.h"

namespace taskbag::planner {

// A workflow as the planner sees it.
struct Workflow {
  struct Task {
    std::string id;
    Millis work = 0;  // Its runtime at speed 1.
    std::uint32_t cores = 1;
    std::uint64_t memory = 0;
    Extras extras;
  };
  struct Edge {
    TaskIndex parent = 0;
    TaskIndex child = 0;
    double bytes = 0;
  };

  std::string name;
  std::vector<Task> tasks;
  std::vector<Edge> edges;  // Each pair once, and without a cycle.
};

// What can be rented, and on what terms.
struct Market {
  std::vector<MachineType> types;
  bool bills_transfers = true;  // Whether a machine must be rented while it downloads and uploads.
};

// An ensemble of workflows and a market. Tasks are numbered through all the workflows, in their order.
class Problem {
 public:
  // The other end of an edge.
  struct Link {
    TaskIndex task = 0;
    double bytes = 0;
  };
  // How a task sits on one type of machine.
  struct Fit {
    Millis runtime = 0;
    std::uint32_t width = 0;  // The cores that it takes, or those whose share of anything else it needs. 0: no fit.
  };

  // Throws `bad_input` if there is no task, if one fits no machine, or past a limit.
  Problem(std::vector<Workflow> workflows, Market market);

  const std::vector<Workflow>& workflows() const { return workflows_; }
  const std::vector<MachineType>& types() const { return market_.types; }
  bool bills_transfers() const { return market_.bills_transfers; }

  TaskIndex size() const { return static_cast<TaskIndex>(workflow_of_.size()); }
  std::uint32_t workflow_of(TaskIndex task) const { return workflow_of_[task]; }
  // Also for one past the last workflow.
  TaskIndex first_task(std::size_t workflow) const { return first_tasks_[workflow]; }
  const Workflow::Task& task(TaskIndex task) const {
    return workflows_[workflow_of(task)].tasks[task - first_task(workflow_of(task))];
  }
  const Fit& fit(TaskIndex task, std::uint32_t type) const { return fits_[(task * types().size()) + type]; }
  // Both in the order of their numbers.
  std::span<const Link> parents(TaskIndex task) const { return parents_.of(task); }
  std::span<const Link> children(TaskIndex task) const { return children_.of(task); }
  // The workflow's tasks that have no children.
  const std::vector<TaskIndex>& exits(std::size_t workflow) const { return exits_[workflow]; }
  // Parents come before their children.
  const std::vector<TaskIndex>& run_order() const { return run_order_; }

  // The task's runtime, not rounded, on the fastest type that it fits.
  double least_runtime(TaskIndex task) const { return least_runtimes_[task]; }
  // No plan ends the workflow sooner: the quickest boot, and then its longest path on the fastest machines.
  double alone(std::size_t workflow) const { return alone_[workflow]; }
  double slowdown(std::size_t workflow, Millis finish) const {
    return alone(workflow) > 0 ? static_cast<double>(finish) / alone(workflow) : 1;
  }
  // No plan is faster, and none is cheaper.
  double least_makespan() const;
  double least_money() const { return least_money_; }

 private:
  struct Links {
    std::span<const Link> of(TaskIndex task) const { return {&all[starts[task]], &all[starts[task + 1]]}; }

    std::vector<std::uint32_t> starts;
    std::vector<Link> all;  // With one spare at the end.
  };

  Links link(TaskIndex Workflow::Edge::* from, TaskIndex Workflow::Edge::* to) const;
  void fit_task(const Workflow& workflow, const Workflow::Task& task);
  void order_tasks();

  std::vector<Workflow> workflows_;
  Market market_;
  std::vector<std::uint32_t> workflow_of_;
  std::vector<TaskIndex> first_tasks_;
  std::vector<Fit> fits_;
  Links parents_, children_;
  std::vector<std::vector<TaskIndex>> exits_;
  std::vector<TaskIndex> run_order_;
  std::vector<double> least_runtimes_, alone_;
  double least_money_ = 0;
};

}  // namespace taskbag::planner
