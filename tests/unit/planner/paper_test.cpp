#include <gmock/gmock.h>

#include "ensembles.h"
#include "planner/front.h"
#include "planner/paper/heuristic.h"
#include "planner/paper/order.h"
#include "planner/paper/pruning.h"

namespace taskbag::planner::paper {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

// Tasks 0 to 2 are a fork whose longest path is 5 s, and tasks 3 and 4 a chain of 10 s.
Problem fork_and_chain(double bytes_to_task_1 = 0) {
  return {{workflow_of({1000, 2000, 4000}, {{0, 1, bytes_to_task_1}, {0, 2}}), workflow_of({7000, 3000}, {{0, 1}})},
          {.types = {{.name = "only", .price = 1, .bandwidth = 1}}}};
}

TEST(PaperOrder, ByLevelTakesTheHeaviestPathFirstInEachLevel) {
  EXPECT_THAT(order_tasks(fork_and_chain(), Rank::by_level), ElementsAre(3, 0, 4, 2, 1));
}

TEST(PaperOrder, PerDagTakesOneWorkflowAfterAnother) {
  EXPECT_THAT(order_tasks(fork_and_chain(), Rank::per_dag), ElementsAre(0, 2, 1, 3, 4));
}

TEST(PaperOrder, TransfersAddToAPath) {
  EXPECT_THAT(order_tasks(fork_and_chain(2500), Rank::per_dag), ElementsAre(0, 1, 2, 3, 4));
}

// Tasks 0 and 3 tie at 1. Then task 2 has 4/5 * 2/3, task 4 has 3/10 * 1/2, and task 1 has 2/5 * 1/3.
TEST(PaperOrder, DagMergeTakesTheHeadWithTheMostAheadOfIt) {
  EXPECT_THAT(order_tasks(fork_and_chain(), Rank::dag_merge), ElementsAre(3, 0, 2, 4, 1));
}

TEST(PaperOrder, ParentsComeFirstWithoutRuntimesAndTiesAreInReversePostOrder) {
  const Problem problem({workflow_of({0, 0, 0, 0}, {{3, 1}, {3, 2}, {1, 0}})}, slow_and_fast());
  for (const Rank rank : {Rank::by_level, Rank::per_dag, Rank::dag_merge}) {
    EXPECT_THAT(order_tasks(problem, rank), ElementsAre(3, 2, 1, 0));
  }
}

TEST(PaperPruning, TheSkylineKeepsAPlanThatIsBestInNothing) {
  const std::vector<Score> scores{{30, 5, 5}, {10, 1, 9}, {20, 9, 1}, {40, 6, 6}, {10, 1, 9}};
  EXPECT_THAT(skyline(scores, {}), ElementsAre(1, 2, 0));
  EXPECT_THAT(skyline(scores, {.weighs_fairness = false}), ElementsAre(1));
}

TEST(PaperPruning, KeepsTheFastestTheCheapestAndTheFairest) {
  const std::vector<Score> scores{{20, 99, 2}, {10, 50, 5}, {95, 9, 3}, {60, 20, 0}, {80, 8, 7}, {30, 30, 4}};
  EXPECT_THAT(prune(scores, 3, true), UnorderedElementsAre(1, 3, 4));
  EXPECT_THAT(prune(scores, 1, true), ElementsAre(1));
  EXPECT_THAT(prune(scores, 5, true), testing::IsSupersetOf({1, 3, 4}));
}

TEST(PaperPruning, KeepsTheKnee) {
  const std::vector<Score> scores{{100, 10}, {60, 11}, {20, 12}, {15, 50}, {10, 90}};
  EXPECT_THAT(prune(scores, 3, false), UnorderedElementsAre(0, 2, 4));
}

// Construction uses one type for a whole plan.
TEST(PaperHeuristic, RetypingMixesTypes) {
  const Problem problem({workflow_of({16'000, 4000})}, slow_and_fast());
  const auto is_mixed = [](const Plan& plan) { return plan.score.makespan == 4000 && plan.score.money == 24 + 4; };
  EXPECT_THAT(collect_plans(problem, {}), Contains(testing::Truly(is_mixed)));
}

// On one type, the plan is either too slow or too dear.
TEST(PaperHeuristic, ADeadEndDoesNotHideThePlanThatFits) {
  const Problem problem({workflow_of({16'000}), workflow_of({4000})}, slow_and_fast());
  for (const Enforcement mode : {Enforcement::fairest_at_each_step, Enforcement::at_each_step}) {
    const Answer answer = search(
        problem, {.limits = {.deadline = 4000, .budget = 28}, .only_fairest = true, .enforcement = mode, .effort = 0});
    ASSERT_EQ(answer.plans.size(), 1U);
    EXPECT_EQ(answer.plans[0].score.money, 28);
  }
}

RC_GTEST_PROP(PaperHeuristic, FindsAPlanInEveryModeIfItFindsOneAtTheEnd, ()) {
  const Problem problem = any_problem();
  const std::vector<Plan> plans = collect_plans(problem, {.quota = 4});
  for (const Plan& a : plans) {
    for (const Plan& b : plans) RC_ASSERT(&a == &b || !covers(a.score, b.score, true));
  }
  const Score& aim = plans[any_below(plans.size())].score;
  const Request request{.quota = 4,
                        .limits = {.deadline = aim.makespan, .budget = aim.money},
                        .enforcement = any_of({Enforcement::fairest_at_each_step, Enforcement::at_each_step})};
  const auto fits = [&](const Plan& plan) { return request.limits.allow(plan.score); };
  RC_ASSERT(std::ranges::any_of(collect_plans(problem, request), fits));
}

}  // namespace
}  // namespace taskbag::planner::paper
