#include "planner/search.h"

#include <algorithm>
#include <cmath>

#include "planner/choice.h"
#include "planner/finishing.h"
#include "planner/front.h"
#include "planner/list_scheduling.h"
#include "planner/local_search.h"
#include "planner/paper/heuristic.h"
#include "planner/parallel.h"
#include "planner/timetable.h"

namespace taskbag::planner {

namespace {

constexpr std::size_t rounds = 8;
constexpr double list_share = 0.35;  // Of the work. The rest is local search.

// The plan that is best by `pick` among those that `allows`, or else the one that `otherwise` picks among all.
std::size_t nearest(const std::vector<Score>& scores, auto allows, auto pick, auto otherwise) {
  std::vector<Score> marked = scores;
  for (Score& score : marked) score = allows(score) ? score : Score{never, INFINITY, INFINITY};
  return std::ranges::any_of(scores, allows) ? pick(marked) : otherwise(scores);
}

class Search {
 public:
  Search(const Problem& problem, const Request& request)
      : problem_(problem),
        request_(request),
        limits_(request.limits),
        random_(request.seed),
        front_(request.weighs_fairness) {}

  Answer run() {
    front_.add_all(paper::collect_plans(problem_, request_));
    if (request_.effort > 0) improve();
    keep_best(request_.quota * 2);
    std::vector<Plan> plans = front_.take();
    in_parallel(plans.size(), request_.threads, [&](std::size_t i) { plans[i] = hasten(problem_, plans[i].layout); });
    front_.add_all(without_levelling_down(std::move(plans)));
    return answer();
  }

 private:
  // A plan of the front that is worth more work.
  struct Lead {
    std::size_t plan = 0;
    Goal goal;
  };

  // In steps of Timetable::work(). Tiny problems are exhausted sooner, and huge ones need a few looks at each task.
  double allowance() const {
    const double tasks = problem_.size();
    return request_.effort * std::max(std::min(3e8, 2e5 * tasks * tasks), 1e5 * std::min(tasks, 2e4));
  }

  // The paper's own choice by time and money, which the final plans should not lose to.
  std::vector<Score> find_rivals() const {
    Front best(false);
    for (const Score& score : allowed().second) best.add({.score = score});
    const std::vector<Score> scores = best.scores();
    std::vector<Score> rivals;
    for (const std::size_t kept : paper::prune(scores, request_.quota, false)) rivals.push_back(scores[kept]);
    return rivals;
  }

  Choice choose(const std::vector<Score>& scores, std::size_t quota) const {
    return {scores, rivals_, problem_.workflows().size(), request_.weighs_fairness, quota};
  }

  void improve() {
    rivals_ = find_rivals();
    const double list_work = problem_.size() * (100.0 + (40.0 * static_cast<double>(problem_.types().size())));
    const double lists = allowance() * list_share / list_work;
    add_list_plans(lists / 2, [&](Random& random) { return any_deadlines(random); });
    for (std::size_t round = 0; round < rounds; ++round) {
      keep_best(request_.quota * 3);
      if (round < 2) {
        std::vector<Score> aims;
        for (const Lead& lead : find_leads()) aims.push_back(front_.plans()[lead.plan].score);
        add_list_plans(lists / 4,
                       [&](Random& random) { return deadlines_near(aims[random.below(aims.size())], random); });
      }
      const std::vector<Lead> leads = find_leads();
      const auto work = static_cast<std::uint64_t>(allowance() * (1 - list_share) / rounds / leads.size());
      gather(leads.size(), [&](std::size_t i, std::uint64_t seed) {
        const Layout& start = front_.plans()[leads[i].plan].layout;
        return search_locally(problem_, start, leads[i].goal, work, seed, request_.weighs_fairness);
      });
    }
  }

  // Runs the jobs side by side, and adds their plans in an order that does not depend on which ends first.
  void gather(std::size_t count, auto job) {
    std::vector<std::vector<Plan>> found(count);
    const std::uint64_t seed = random_.seed();
    in_parallel(count, request_.threads, [&](std::size_t i) { found[i] = job(i, seed + i); });
    for (std::vector<Plan>& plans : found) front_.add_all(std::move(plans));
  }

  void add_list_plans(double count, auto deadlines) {
    const auto batches = static_cast<std::size_t>(std::clamp(count, 4.0, 64.0));
    gather(batches, [&](std::size_t, std::uint64_t seed) {
      Random random(seed);
      Front found(request_.weighs_fairness);
      for (auto left = std::max(std::llround(count / static_cast<double>(batches)), 1LL); left > 0; --left) {
        const Timetable timetable(problem_, schedule_by_list(problem_, deadlines(random), random));
        if (found.would_take(timetable.score())) found.add(timetable.plan());
      }
      return found.take();
    });
  }

  // All workflows have the one deadline, or the same slowdown as the longest, or something in between.
  std::vector<double> share_out(double makespan, Random& random) const {
    // Not always, since the fastest plan within the budget may be wanted too.
    if (random.chance(0.7))
      makespan = std::min(makespan, std::max<double>(limits_.deadline, problem_.least_makespan()));
    const double fairness = std::clamp(random.between(request_.weighs_fairness ? -0.3 : -3, 2), 0.0, 1.0);
    std::vector<double> deadlines;
    for (std::size_t workflow = 0; workflow < problem_.workflows().size(); ++workflow) {
      const double length = std::max(problem_.alone(workflow), 1.0) / std::max(problem_.least_makespan(), 1.0);
      deadlines.push_back(makespan * std::pow(length, fairness));
    }
    return deadlines;
  }

  std::vector<double> any_deadlines(Random& random) const {
    double serial = 0;
    for (TaskIndex task = 0; task < problem_.size(); ++task) serial += problem_.least_runtime(task);
    const double least = std::max(problem_.least_makespan(), 1.0);
    const double most = std::min(8 * (least + serial), 1e15);
    return share_out(least * std::pow(most / least, std::pow(random.share(), 3)), random);
  }

  std::vector<double> deadlines_near(const Score& score, Random& random) const {
    return share_out(static_cast<double>(score.makespan) * std::exp(0.3 * std::pow(random.between(-1, 1), 3)), random);
  }

  std::size_t cheapest_in_time(const std::vector<Score>& scores) const {
    return nearest(scores, [&](const Score& score) { return limits_.is_in_time(score); }, cheapest_of, fastest_of);
  }

  std::size_t fastest_in_budget(const std::vector<Score>& scores) const {
    return nearest(scores, [&](const Score& score) { return limits_.is_affordable(score); }, fastest_of, cheapest_of);
  }

  // The plans within the limits: their positions in the front, and their scores.
  std::pair<std::vector<std::size_t>, std::vector<Score>> allowed() const {
    std::pair<std::vector<std::size_t>, std::vector<Score>> all;
    for (std::size_t position = 0; position < front_.plans().size(); ++position) {
      if (!limits_.allow(front_.plans()[position].score)) continue;
      all.first.push_back(position);
      all.second.push_back(front_.plans()[position].score);
    }
    return all;
  }

  std::vector<Lead> find_leads(std::size_t quota = 0) const {
    std::vector<Lead> leads;
    const auto [positions, scores] = allowed();
    if (positions.empty()) {
      const std::vector<Score> all = front_.scores();
      const Score& quick = all[fastest_in_budget(all)];
      const double rate = std::max(quick.money, 1e-9) / static_cast<double>(std::max<Millis>(quick.makespan, 1));
      const Limits in_time{.deadline = std::max(limits_.deadline, all[fastest_of(all)].makespan)};
      const Limits in_budget{.budget = std::max(limits_.budget, all[cheapest_of(all)].money)};
      // Twice each, since searches go side by side.
      for (int copy = 0; copy < 2; ++copy) {
        leads.push_back({cheapest_in_time(all),
                         {.per_milli = in_time.deadline > limits_.deadline ? 100 * rate : 0, .limits = in_time}});
        leads.push_back(
            {fastest_in_budget(all),
             {.per_milli = in_budget.budget > limits_.budget ? rate / 1000 : 10 * rate, .limits = in_budget}});
      }
      return leads;
    }
    const Choice choice = choose(scores, std::max({quota, request_.quota, std::size_t{3}}));
    for (const std::size_t chosen : choice.chosen()) {
      Limits& limits = leads.emplace_back(Lead{positions[chosen], choice.goal(chosen)}).goal.limits;
      limits = {std::min(limits.deadline, limits_.deadline), limits_.budget};
    }
    return leads;
  }

  // Leaves out each plan that costs no less than another, and ends some workflow later and none sooner.
  std::vector<Plan> without_levelling_down(std::vector<Plan> plans) const {
    if (request_.levels_down) return plans;
    std::vector<std::pair<double, std::vector<Millis>>> outcomes(plans.size());
    in_parallel(plans.size(), request_.threads, [&](std::size_t i) {
      outcomes[i] = {plans[i].score.money, Timetable(problem_, plans[i].layout).finishes()};
    });
    std::vector<Plan> kept;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const auto& own = outcomes[i];
      const auto is_better = [&](const auto& other) {
        return other.first <= own.first && other.second != own.second &&
               std::ranges::equal(other.second, own.second, std::less_equal());
      };
      if (std::ranges::none_of(outcomes, is_better)) kept.push_back(std::move(plans[i]));
    }
    return kept;
  }

  // Bounds the front. With two objectives, the fairest need not be among the leads.
  void keep_best(std::size_t count) {
    front_.add_all(without_levelling_down(front_.take()));
    std::vector<bool> is_kept(front_.plans().size());
    for (const Lead& lead : find_leads(count)) is_kept[lead.plan] = true;
    if (const auto [positions, scores] = allowed(); !positions.empty()) is_kept[positions[fairest_of(scores)]] = true;
    std::vector<Plan> plans = front_.take();
    for (std::size_t position = 0; position < plans.size(); ++position) {
      if (is_kept[position]) front_.add(std::move(plans[position]));
    }
  }

  std::vector<std::size_t> final_choice(const std::vector<Score>& scores) const {
    if (request_.only_fairest) return {fairest_of(scores)};
    if (request_.effort == 0) return paper::prune(scores, request_.quota, request_.weighs_fairness);
    return choose(scores, request_.quota).chosen();
  }

  Answer answer() const {
    const auto written = [&](std::size_t position) { return write_out(problem_, front_.plans()[position].layout); };
    const auto [positions, scores] = allowed();
    if (positions.empty()) {
      return {.cheapest_in_time = written(cheapest_in_time(front_.scores())),
              .fastest_in_budget = written(fastest_in_budget(front_.scores()))};
    }
    Answer answer;
    for (const std::size_t chosen : final_choice(scores)) answer.plans.push_back(written(positions[chosen]));
    std::ranges::sort(answer.plans, {},
                      [](const Schedule& plan) { return std::pair(plan.score.makespan, plan.score.money); });
    return answer;
  }

  const Problem& problem_;
  const Request& request_;
  const Limits& limits_;
  Random random_;
  Front front_;
  std::vector<Score> rivals_;
};

}  // namespace

Answer search(const Problem& problem, const Request& request) { return Search(problem, request).run(); }

}  // namespace taskbag::planner
