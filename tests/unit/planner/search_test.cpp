#include <map>
#include <random>
#include <tuple>

#include "ensembles.h"
#include "rules.h"

namespace taskbag::planner {
namespace {

Request any_request() {
  return {.quota = any_of({10U, 1U, 2U, 4U}),
          .weighs_fairness = any_below(3) < 2,
          .rank = any_of({Rank::dag_merge, Rank::by_level, Rank::per_dag}),
          .effort = any_of({0.0, 0.0005, 0.002}),
          .seed = any_below(100)};
}

std::string first_fault(const Problem& problem, const Answer& answer) {
  for (const Schedule& plan : answer.plans) {
    Audit audit{problem, plan};
    if (std::string fault = audit.fault(); !fault.empty()) return fault + audit.listing();
    if (std::string held = audit.held_task(); !held.empty()) return held + audit.listing();
  }
  return "";
}

auto placements_of(const Answer& answer) {
  std::vector<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t, Millis>> all;
  for (const Schedule& plan : answer.plans) {
    for (const Schedule::Task& task : plan.tasks) {
      all.emplace_back(task.machine, plan.machines[task.machine].type, task.core, task.start);
    }
  }
  return all;
}

RC_GTEST_PROP(Search, PlansAreFeasibleHoldNoTaskBackAndDoNotDominateEachOther, ()) {
  const Problem problem = any_problem();
  const Request request = any_request();
  const Answer answer = search(problem, request);
  RC_ASSERT(!answer.plans.empty());
  RC_ASSERT(answer.plans.size() <= request.quota);
  RC_ASSERT(first_fault(problem, answer) == "");
  RC_ASSERT(std::ranges::is_sorted(answer.plans, {}, [](const Schedule& plan) { return plan.score.makespan; }));
  for (const Schedule& a : answer.plans) {
    RC_ASSERT(static_cast<double>(a.score.makespan) >= problem.least_makespan() - 1e-6);
    RC_ASSERT(a.score.money >= problem.least_money() - 1e-6);
    for (const Schedule& b : answer.plans) {
      RC_ASSERT(&a == &b || a.score.makespan > b.score.makespan || a.score.money > b.score.money ||
                (request.weighs_fairness && a.score.unfairness > b.score.unfairness));
    }
  }
}

RC_GTEST_PROP(Search, LimitsHoldOrTheNearestPlansAreNamed, ()) {
  const Problem problem = any_problem();
  Request request = any_request();
  request.limits = {.deadline = static_cast<Millis>(problem.least_makespan() * any_of({2.0, 1.2, 6.0, 0.5})),
                    .budget = problem.least_money() * any_of({3.0, 1.3, 100.0, 0.5})};
  request.only_fairest = any_below(2) == 1;
  request.enforcement = any_of({Enforcement::at_the_end, Enforcement::at_each_step, Enforcement::fairest_at_each_step});
  const Answer answer = search(problem, request);
  RC_ASSERT(first_fault(problem, answer) == "");
  RC_ASSERT(answer.plans.size() <= (request.only_fairest ? 1 : request.quota));
  for (const Schedule& plan : answer.plans) {
    RC_ASSERT(plan.score.makespan <= request.limits.deadline);
    RC_ASSERT(plan.score.money <= request.limits.budget + 1e-9);
  }
  for (const auto& nearest : {answer.cheapest_in_time, answer.fastest_in_budget}) {
    RC_ASSERT(nearest.has_value() == answer.plans.empty());
    if (!nearest) continue;
    RC_ASSERT(first_fault(problem, {.plans = {*nearest}}) == "");
    RC_ASSERT(!request.limits.allow(nearest->score));
  }
}

RC_GTEST_PROP(Search, ThreadsDoNotChangeTheAnswer, ()) {
  const Problem problem = any_problem();
  Request request = any_request();
  const Answer alone = search(problem, request);
  request.threads = 3;
  RC_ASSERT(placements_of(search(problem, request)) == placements_of(alone));
}

// Every order of the tasks on every set of one-core machines, each task as early as it can be.
class Exhaustion {
 public:
  explicit Exhaustion(const Problem& problem) : audit_{problem, {}}, is_placed_(problem.size()) {
    audit_.plan.tasks.resize(problem.size());
    extend(0, 0);
  }

  const std::map<Millis, double>& least_money_by_makespan() const { return least_money_; }

 private:
  // Tasks are placed in the order of their starts, which spares most repeats.
  void extend(TaskIndex placed, Millis last_start) {
    const Problem& problem = audit_.problem;
    if (placed == problem.size()) {
      double& least = least_money_.try_emplace(std::ranges::max(audit_.finishes()), INFINITY).first->second;
      least = std::min(least, audit_.money());
    }
    const auto is_placed = [&](const Problem::Link& parent) { return is_placed_[parent.task] != 0; };
    for (TaskIndex task = 0; task < problem.size(); ++task) {
      if (is_placed_[task] != 0 || !std::ranges::all_of(problem.parents(task), is_placed)) continue;
      const auto count = static_cast<std::uint32_t>(free_from_.size());
      for (std::uint32_t machine = 0; machine < count; ++machine) place(task, machine, placed, last_start);
      for (std::uint32_t type = 0; type < problem.types().size(); ++type) {
        audit_.plan.machines.push_back({.type = type});
        free_from_.push_back(0);
        place(task, count, placed, last_start);
        free_from_.pop_back();
        audit_.plan.machines.pop_back();
      }
    }
  }

  void place(TaskIndex index, std::uint32_t machine, TaskIndex placed, Millis last_start) {
    Schedule::Task& task = audit_.plan.tasks[index];
    task.machine = machine;
    task.start = std::max(audit_.ready(index), free_from_[machine]);
    if (task.start < last_start) return;
    task.end = task.start + audit_.runtime(index);
    const Millis was_free = std::exchange(free_from_[machine], task.end);
    is_placed_[index] = 1;
    extend(placed + 1, task.start);
    is_placed_[index] = 0;
    free_from_[machine] = was_free;
  }

  Audit audit_;
  std::vector<std::uint8_t> is_placed_;
  std::vector<Millis> free_from_;
  std::map<Millis, double> least_money_;
};

// The seeds are fixed, since the search promises no optimum. It may do better, by renting a machine later.
TEST(Search, MatchesExhaustiveSearchOnTinyEnsembles) {
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const Draw below = [&](std::size_t bound) { return static_cast<std::uint32_t>(random() % bound); };
    Market market = slow_and_fast();
    market.bills_transfers = seed % 2 == 1;
    market.types[1].boot = seed % 4 == 3 ? 200 : 0;
    const Problem problem({draw_workflow(3, below), draw_workflow(seed % 3 == 0 ? 1 : 2, below)}, market);
    const Answer answer = search(problem, {.quota = 50, .weighs_fairness = false, .threads = 2});
    EXPECT_EQ(first_fault(problem, answer), "");
    const Exhaustion exhaustion(problem);
    ASSERT_FALSE(exhaustion.least_money_by_makespan().empty());
    for (const auto& best : exhaustion.least_money_by_makespan()) {
      const auto matches = [&](const Schedule& plan) {
        return plan.score.makespan <= best.first && plan.score.money <= best.second + 1e-9;
      };
      EXPECT_TRUE(std::ranges::any_of(answer.plans, matches))
          << "seed " << seed << ": " << best.first << " ms for " << best.second;
    }
  }
}

TEST(Search, OneTaskHasAPlanOnEachType) {
  const Answer answer = search(Problem({workflow_of({4000})}, slow_and_fast()), {});
  ASSERT_EQ(answer.plans.size(), 2U);
  EXPECT_EQ(answer.plans[0].score.makespan, 1000);
  EXPECT_EQ(answer.plans[0].score.money, 6);
  EXPECT_EQ(answer.plans[1].score.makespan, 4000);
  EXPECT_EQ(answer.plans[1].score.money, 4);
}

TEST(Search, OneWorkflowIsAlwaysFair) {
  const Problem problem({workflow_of({4000, 8000, 12'000, 4000}, {{0, 1, 10}, {0, 2, 10}, {1, 3}, {2, 3}})},
                        slow_and_fast());
  for (const double effort : {0.0, 0.05}) {
    const Answer answer = search(problem, {.quota = 3, .effort = effort});
    EXPECT_EQ(answer.plans.size(), 3U);
    EXPECT_EQ(first_fault(problem, answer), "");
    for (const Schedule& plan : answer.plans) EXPECT_EQ(plan.score.unfairness, 0);
  }
}

// With one type and a quantum that outlasts everything, a delay could only serve fairness.
TEST(Search, DoesNotHoldAShortWorkflowBackToEvenOutSlowdowns) {
  const Problem problem({workflow_of({4000, 4000, 4000, 4000}), workflow_of({1000})},
                        {.types = {{.name = "only", .price = 1, .quantum = 60'000}}});
  const Answer answer = search(problem, {.quota = 50, .effort = 0.05});
  EXPECT_GE(answer.plans.size(), 4U);
  EXPECT_EQ(first_fault(problem, answer), "");
  for (const Schedule& plan : answer.plans) {
    for (const Schedule::Machine& machine : plan.machines) EXPECT_EQ(machine.rented, 0);
  }
}

TEST(Search, ZeroRuntimesCostOneQuantum) {
  const Problem problem({workflow_of({0, 0, 0}, {{2, 1, 50}, {1, 0, 50}}), workflow_of({0})}, slow_and_fast());
  const Answer answer = search(problem, {.effort = 0.05});
  ASSERT_EQ(answer.plans.size(), 1U);
  EXPECT_EQ(first_fault(problem, answer), "");
  EXPECT_EQ(answer.plans[0].score.makespan, 0);
  EXPECT_EQ(answer.plans[0].score.money, 1);
}

TEST(Search, PlansAPathTenThousandDeep) {
  constexpr TaskIndex depth = 10'000;
  std::vector<Workflow::Edge> edges;
  for (TaskIndex task = 1; task < depth; ++task) edges.push_back({task - 1, task, 100});
  const Problem problem({workflow_of(std::vector<Millis>(depth, 400), edges)}, slow_and_fast());
  const Answer answer = search(problem, {.quota = 2, .effort = 0.0001, .threads = 2});
  ASSERT_EQ(answer.plans.size(), 2U);
  EXPECT_EQ(answer.plans[0].score.makespan, 100 * depth);
  EXPECT_EQ(answer.plans[1].score.money, 4000);
  for (const Schedule& plan : answer.plans) {
    Audit audit{problem, plan};
    EXPECT_EQ(audit.money(), plan.score.money);
    for (TaskIndex task = 0; task < depth; ++task) ASSERT_GE(plan.tasks[task].start, audit.ready(task));
  }
}

}  // namespace
}  // namespace taskbag::planner
