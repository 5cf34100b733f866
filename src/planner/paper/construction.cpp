#include "planner/paper/construction.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <tuple>
#include <utility>

#include "planner/paper/ladder.h"
#include "planner/paper/order.h"
#include "planner/paper/partial_plan.h"
#include "planner/paper/pruning.h"
#include "planner/parallel.h"
#include "planner/timetable.h"

namespace taskbag::planner::paper {
namespace {

// For all types together. One unit is about the cost of trying a task on a machine.
constexpr std::uint64_t work_budget = 50'000'000;
constexpr std::size_t bytes_copied_per_unit = 256;
constexpr std::size_t most_partial_plans = 256;

// What is the same for every type.
struct Agenda {
  Agenda(const Problem& problem, Rank rank)
      : ladder(ladder_of(problem)),
        order(order_tasks(problem, rank)),
        slots(assign_slots(problem, order)),
        paths(problem.size()) {
    const auto boot = static_cast<double>(std::ranges::min(problem.types(), {}, &MachineType::boot).boot);
    for (const TaskIndex task : order) {
      paths[task] = boot;
      for (const Problem::Link& parent : problem.parents(task)) paths[task] = std::max(paths[task], paths[parent.task]);
      paths[task] += problem.least_runtime(task);
    }
  }

  Ladder ladder;
  std::vector<TaskIndex> order;
  std::vector<std::uint32_t> slots;
  std::vector<double> paths;  // The earliest that each task could end.
};

// The search on one type. While it is over its budget it keeps fewer plans, and at last lets two go on unbranched.
class Beam {
 public:
  Beam(const Problem& problem, const Request& request, const Agenda& agenda, std::size_t rung)
      : problem_(problem),
        request_(request),
        agenda_(agenda),
        rung_(rung),
        budget_(work_budget / agenda.ladder.size()),
        window_(std::clamp<std::size_t>(budget_ / problem.size() / 8, 16, 1024)),
        alone_(problem.workflows().size(), -1),
        kept_{{.plan = PartialPlan(problem, agenda.slots)}} {}

  std::vector<Plan> run() {
    const std::size_t quota = std::clamp<std::size_t>(request_.quota, 1, most_partial_plans);
    std::size_t breadth = quota;
    for (std::size_t turn = 0; turn < agenda_.order.size() && !kept_.empty(); ++turn) {
      const bool is_over_budget = work_ > (budget_ / 8) + (budget_ * turn / problem_.size());
      const PartialPlan::Step step = begin_step(agenda_.order[turn]);
      if (is_over_budget && kept_.size() <= 2) {
        go_on_unbranched(step);
      } else {
        breadth = is_over_budget ? kept_.size() - 1 : std::min(breadth + 1, quota);
        branch(step, breadth);
      }
    }
    std::vector<Plan> plans;
    plans.reserve(kept_.size());
    for (const Kept& kept : kept_) plans.push_back(Timetable(problem_, layout_of(kept)).plan());
    return plans;
  }

 private:
  // Plans share the decisions that they have in common.
  struct Decision {
    std::uint32_t previous = 0;
    std::uint32_t machine = 0;
    std::uint32_t core = 0;
  };
  struct Kept {
    PartialPlan plan;
    std::uint32_t last_decision = 0;
  };
  struct Candidate {
    std::size_t parent = 0;
    PartialPlan::Placement placement;
  };

  std::uint32_t nearest_type_for(TaskIndex task) const {
    const Ladder& ladder = agenda_.ladder;
    for (std::size_t distance = 0; distance < ladder.size(); ++distance) {
      for (const std::size_t rung : {rung_ + distance, rung_ - distance}) {
        if (rung < ladder.size() && problem_.fit(task, ladder[rung]).width > 0) return ladder[rung];
      }
    }
    return ladder[rung_];
  }

  PartialPlan::Step begin_step(TaskIndex task) {
    const std::uint32_t workflow = problem_.workflow_of(task);
    if (alone_[workflow] < 0) begun_.push_back(workflow);
    alone_[workflow] = std::max(alone_[workflow], agenda_.paths[task]);
    const std::uint32_t type = nearest_type_for(task);
    double largest = 0;
    for (const Problem::Link& child : problem_.children(task)) largest = std::max(largest, child.bytes);
    return {.task = task, .type = type, .upload = problem_.types()[type].transfer(largest), .window = window_};
  }

  void list_placements(const PartialPlan& plan, const PartialPlan::Step& step) {
    work_ += plan.list_placements(step, placements_);
    std::erase_if(placements_, [&](const auto& placement) { return !may_go_on(plan.score_with(placement), request_); });
  }

  void place(Kept& kept, TaskIndex task, const PartialPlan::Placement& placement) {
    kept.plan.place(task, placement);
    decisions_.push_back({.previous = kept.last_decision, .machine = placement.machine, .core = placement.core});
    kept.last_decision = static_cast<std::uint32_t>(decisions_.size() - 1);
  }

  Score score_of(const Candidate& candidate, TaskIndex task) {
    const PartialPlan& plan = kept_[candidate.parent].plan;
    Score score = plan.score_with(candidate.placement);
    if (!request_.weighs_fairness && request_.enforcement != Enforcement::fairest_at_each_step) return score;
    slowdowns_.clear();
    for (const std::uint32_t workflow : begun_) {
      const Millis finish =
          workflow == problem_.workflow_of(task) ? candidate.placement.finish : plan.finishes()[workflow];
      slowdowns_.push_back(alone_[workflow] > 0 ? static_cast<double>(finish) / alone_[workflow] : 1);
    }
    work_ += begun_.size() / 2;
    score.unfairness = unfairness_of(slowdowns_);
    return score;
  }

  void branch(const PartialPlan::Step& step, std::size_t breadth) {
    candidates_.clear();
    for (std::size_t parent = 0; parent < kept_.size(); ++parent) {
      list_placements(kept_[parent].plan, step);
      for (const PartialPlan::Placement& placement : placements_) candidates_.push_back({parent, placement});
    }
    std::ranges::sort(candidates_, {}, [](const Candidate& one) {
      return std::tuple(one.placement.utilisation, one.parent, one.placement.machine);
    });
    scores_.clear();
    for (const Candidate& candidate : candidates_) scores_.push_back(score_of(candidate, step.task));
    work_ += scores_.size() * (16 + (scores_.size() / 8));
    const std::vector<std::size_t> chosen = survivors(scores_, breadth, request_);

    // The last of a plan's children takes over its storage.
    std::vector<std::size_t> children(kept_.size());
    for (const std::size_t at : chosen) ++children[candidates_[at].parent];
    std::vector<Kept> next;
    next.reserve(chosen.size());
    for (const std::size_t at : chosen) {
      const auto& [parent, placement] = candidates_[at];
      if (--children[parent] == 0) {
        next.push_back(std::move(kept_[parent]));
      } else {
        next.push_back(kept_[parent]);
        work_ += 16 + (kept_[parent].plan.bytes() / bytes_copied_per_unit);
      }
      place(next.back(), step.task, placement);
    }
    kept_ = std::move(next);
  }

  // The faster plan takes its fastest placement, and the other its cheapest.
  void go_on_unbranched(const PartialPlan::Step& step) {
    using Placement = PartialPlan::Placement;
    for (auto kept = kept_.begin(); kept != kept_.end();) {
      list_placements(kept->plan, step);
      if (placements_.empty()) {
        kept = kept_.erase(kept);
        continue;
      }
      place(*kept, step.task,
            kept == kept_.begin() ? std::ranges::min(placements_, {}, &Placement::finish)
                                  : std::ranges::min(placements_, {}, &Placement::added_money));
      ++kept;
    }
  }

  Layout layout_of(const Kept& kept) const {
    Layout layout{.machines = kept.plan.machines(), .seats = std::vector<Layout::Seat>(problem_.size())};
    std::uint32_t at = kept.last_decision;
    for (std::size_t turn = agenda_.order.size(); turn-- > 0; at = decisions_[at].previous) {
      layout.seats[agenda_.order[turn]] = {decisions_[at].machine, decisions_[at].core, static_cast<double>(turn)};
    }
    return layout;
  }

  const Problem& problem_;
  const Request& request_;
  const Agenda& agenda_;
  std::size_t rung_;
  std::uint64_t budget_;
  std::size_t window_;
  std::uint64_t work_ = 0;

  std::vector<std::uint32_t> begun_;  // The workflows with a task placed.
  std::vector<double> alone_;         // Problem::alone() of the tasks placed. Negative before the first.
  std::vector<Decision> decisions_;
  std::vector<Kept> kept_;  // The fastest first.

  // Scratch space.
  std::vector<PartialPlan::Placement> placements_;
  std::vector<Candidate> candidates_;
  std::vector<Score> scores_;
  std::vector<double> slowdowns_;
};

}  // namespace

std::vector<Plan> construct(const Problem& problem, const Request& request) {
  const Agenda agenda(problem, request.rank);
  std::vector<std::vector<Plan>> by_type(agenda.ladder.size());
  in_parallel(by_type.size(), request.threads,
              [&](std::size_t rung) { by_type[rung] = Beam(problem, request, agenda, rung).run(); });

  std::vector<Plan> pool;
  for (std::vector<Plan>& plans : by_type) std::ranges::move(plans, std::back_inserter(pool));
  std::vector<Score> scores(pool.size());
  std::ranges::transform(pool, scores.begin(), &Plan::score);
  std::vector<Plan> plans;
  for (const std::size_t at : survivors(scores, std::max<std::size_t>(request.quota, 1), request)) {
    plans.push_back(std::move(pool[at]));
  }
  return plans;
}

}  // namespace taskbag::planner::paper
