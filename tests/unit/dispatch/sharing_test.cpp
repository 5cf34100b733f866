#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "dispatch/tournament.h"
#include "fixture.h"

namespace taskbag::dispatch {
namespace {

// One worker in virtual time.
class Shares : public Dispatch {
 protected:
  void start(std::int64_t slots, Sharing sharing = Sharing::fair) {
    jobs = JobDispatch(sharing);
    worker = join(slots);
  }

  // Tasks that take `seconds`, and that claim to take `estimate` unless that is zero.
  JobId add(std::uint32_t count, double seconds, float estimate = 0, double weight = 1) {
    pb::Tasks tasks;
    if (estimate > 0) tasks.mutable_estimates()->Resize(static_cast<int>(count), estimate);
    const JobId id = submit(count, 1, [&](pb::JobSpec& spec) { spec.set_weight(weight); }, std::move(tasks));
    runtimes[id] = Duration(static_cast<std::int64_t>(seconds * 1e6));
    return id;
  }

  void run(Duration time) {
    const Time stop = bag.now() + time;
    for (assign(); bag.now() < stop;) {
      for (const auto& [id, runtime] : runtimes) {
        while (under_way.count(id) < leases(id)) under_way.emplace(id, bag.now() + runtime);
      }
      const auto next = std::ranges::min_element(under_way, {}, [](const auto& task) { return task.second; });
      if (next == under_way.end() || next->second > stop) return pass(stop - bag.now());
      pass(next->second - bag.now());
      const JobId id = under_way.extract(next).key();
      end(id, worker, pb::OK, runtimes[id]);
    }
  }

  double slot_seconds(JobId id) { return job(id).count(pb::OK) * to_seconds(runtimes[id]); }
  double seconds_taken(JobId id) const {
    return to_seconds(Duration(job(id).summary().ended() - job(id).summary().submitted()));
  }

  ClientId worker{};
  std::map<JobId, Duration> runtimes;
  std::multimap<JobId, Time> under_way;
};

TEST_F(Shares, AShortJobOvertakesALongOneAndBothAreSlowedAlike) {
  start(4);
  const JobId large = add(400, 10, 10);
  run(95s);
  const JobId small = add(40, 10, 10);
  run(2h);
  EXPECT_NEAR(seconds_taken(large) / 1000, 1.1, 0.01);
  EXPECT_NEAR(seconds_taken(small) / 100, 1.1, 0.11);
}

TEST_F(Shares, EqualGivesEachJobAsManySlots) {
  start(4, Sharing::equal);
  const JobId large = add(400, 10, 10);
  const JobId small = add(40, 10, 10);
  run(55s);
  EXPECT_EQ(leases(large), 2U);
  EXPECT_EQ(leases(small), 2U);
}

TEST_F(Shares, FifoServesTheOldestAndLeavesNoSlotIdle) {
  start(4, Sharing::fifo);
  const JobId first = add(7, 10, 10);
  const JobId second = add(40, 1, 1);
  run(5s);
  EXPECT_EQ(leases(second), 0U);
  run(5500ms);
  EXPECT_EQ(leases(first), 3U);
  EXPECT_EQ(leases(second), 1U);
}

TEST_F(Shares, AWeightScalesTheSlowdown) {
  start(4);
  const JobId light = add(400, 10, 10);
  const JobId heavy = add(400, 10, 10, 1.5);
  run(2h);
  EXPECT_NEAR(seconds_taken(light) / seconds_taken(heavy), 1.5, 0.2);
}

TEST_F(Shares, WithoutEstimatesSlotTimeFollowsTheWeightsEvenOnOneSlot) {
  start(1);
  const JobId slow = add(1000, 9);
  const JobId quick = add(10'000, 1);
  const JobId heavy = add(10'000, 2, 0, 2);
  run(1000s);
  EXPECT_NEAR(slot_seconds(slow), 250, 20);
  EXPECT_NEAR(slot_seconds(quick), 250, 20);
  EXPECT_NEAR(slot_seconds(heavy), 500, 20);
}

TEST_F(Shares, ALatecomerGetsItsShareAndNoBackPay) {
  start(4);
  add(10'000, 2);
  run(1000s);
  const JobId late = add(10'000, 2);
  run(100s);
  EXPECT_NEAR(slot_seconds(late), 200, 20);
}

TEST_F(Shares, JobsWithAndWithoutEstimatesSplitThePool) {
  start(6);
  const JobId sweep = add(10'000, 2);
  add(10'000, 3, 3);
  add(10'000, 1, 1);
  run(200s);
  EXPECT_NEAR(slot_seconds(sweep), 400, 40);
}

TEST_F(Shares, AnEstimateThatIsFarTooLowDoesNotCaptureThePool) {
  start(8);
  // The honest job's tasks end at different times.
  for (int task = 1; task <= 8; ++task) add(1, task, static_cast<float>(task));
  assign();
  const JobId honest = add(200, 10, 10);
  const JobId liar = add(1000, 600, 0.001F);
  run(300s);
  EXPECT_LE(leases(liar), 4U);
  EXPECT_GE(job(honest).count(pb::OK), 100U);
}

TEST_F(Shares, AnEstimateThatIsFarTooHighDoesNotStarveItsJob) {
  start(1);
  add(1, 60, 60);
  assign();
  const JobId modest = add(10, 1, 1e9F);
  for (int minute = 0; minute < 24 * 60 && !job(modest).ended(); ++minute) {
    add(1, 60, 60);
    run(1min);
  }
  EXPECT_TRUE(job(modest).ended());
}

TEST_F(Shares, TheLongestPathGoesFirst) {
  start(1);
  pb::Tasks tasks;
  for (const float estimate : {5.F, 1.F, 9.F, 7.F}) tasks.add_estimates(estimate);
  for (const std::uint32_t count : {0, 0, 1, 0}) tasks.add_parent_counts(count);
  tasks.add_parents(1);
  const JobId id = submit(4, 1, {}, tasks);
  std::vector<TaskIndex> order;
  for (assign(); !job(id).ended(); end(id, worker)) order.push_back(job(id).leases().begin()->first);
  EXPECT_THAT(order, testing::ElementsAre(1, 2, 3, 0));
}

TEST_F(Shares, TheProjectedEndFollowsMeasuredRuntimes) {
  start(4);
  const JobId id = add(400, 10, 2);
  run(205s);
  pb::JobSummary summary;
  jobs.ranking().project(bag, job(id), bag.now(), summary);
  EXPECT_NEAR(to_seconds(from_micros(summary.projected_end()) - bag.now()), 795, 40);
}

RC_GTEST_PROP(Tournament, AlwaysNamesTheHighestStanding, ()) {
  Tournament tournament;
  std::map<Tournament::Seat, Standing> seated;
  double now = 0;
  for (std::uint64_t step = 0; step < 100; ++step) {
    const Standing standing{*rc::gen::inRange(-20, 20) * 1.0, now, *rc::gen::inRange(-3, 4) * 0.5, 0, JobId{step}};
    const int action = seated.empty() ? 0 : *rc::gen::inRange(0, 5);
    const Tournament::Seat seat = seated.empty() ? 0 : (*rc::gen::elementOf(seated)).first;
    if (action <= 1) seated[tournament.add(standing)] = standing;
    if (action == 2) tournament.change(seat, seated[seat] = standing);
    if (action == 3) tournament.remove(seated.extract(seat).key());
    if (action == 4) now += *rc::gen::inRange(0, 9);
    RC_ASSERT(tournament.empty() == seated.empty());
    for (const auto& [other, its] : seated) RC_ASSERT(its.at(now) <= tournament.leader(now).at(now));
  }
}

}  // namespace
}  // namespace taskbag::dispatch
