#include <gmock/gmock.h>

#include "bag/strings.h"
#include "dispatch/queue_dispatch.h"
#include "dispatch/retries.h"
#include "fixture.h"
#include "taskbag/limits.h"

namespace taskbag::dispatch {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST_F(Dispatch, AHigherPriorityTakesEverySlotThatItCanUse) {
  join(4);
  const JobId low = submit(9);
  const JobId high = submit(3, 1, [](pb::JobSpec& spec) { spec.set_priority(1); });
  assign();
  EXPECT_EQ(leases(high), 3);
  EXPECT_EQ(leases(low), 1);
}

TEST_F(Dispatch, EqualPrioritiesShareByWeightAndWorkersEvenly) {
  const ClientId first = join(6);
  const ClientId second = join(6);
  const JobId light = submit(20);
  const JobId heavy = submit(20, 1, [](pb::JobSpec& spec) { spec.set_weight(3); });
  assign();
  EXPECT_EQ(leases(light), 3);
  EXPECT_EQ(leases(heavy), 9);
  EXPECT_EQ(load(first), load(second));
}

TEST_F(Dispatch, KeepsToAJobsOwnLimits) {
  join(20);
  const JobId capped = submit(9, 1, [](pb::JobSpec& spec) { spec.set_max_running(2); });
  const JobId exclusive = submit(9, 1, [](pb::JobSpec& spec) { spec.mutable_policies(0)->set_exclusive(true); });
  const JobId later = submit(1, 1, [&](pb::JobSpec& spec) { spec.set_start_at(to_micros(bag.now() + 1h)); });
  assign();
  EXPECT_THAT(std::vector({leases(capped), leases(exclusive), leases(later)}), ElementsAre(2, 1, 0));
  pass(1h);
  assign();
  EXPECT_EQ(leases(later), 1);
}

TEST_F(Dispatch, PlacesJobsOnTheWorkersThatTheyNameOrThatOwnThem) {
  const ClientId other = join(8, "other");
  const ClientId named = join(4, "named");
  const ClientId owner = join(16, "owner", true);
  submit(2, 1, [](pb::JobSpec& spec) { spec.set_on_worker("named"); });
  submit(3, 1, [&](pb::JobSpec& spec) { spec.set_owner(number(owner)); });
  submit(1);
  assign();
  EXPECT_THAT(std::vector({load(other), load(named), load(owner)}), ElementsAre(1, 2, 3));
}

TEST_F(Dispatch, ATaskThatFitsNoWorkerHoldsNothingUp) {
  join(4);
  const JobId huge = submit(1, 5, [](pb::JobSpec& spec) { spec.set_priority(1); });
  const JobId small = submit(9);
  assign();
  EXPECT_EQ(leases(huge), 0);
  EXPECT_EQ(leases(small), 4);
}

TEST_F(Dispatch, JobsOfManyPoliciesThatBeginAlikeDoNotHoldEachOtherUp) {
  join(4);
  const auto submit_ending_with = [&](std::int64_t last_cores) {
    constexpr std::uint32_t count = 100;
    pb::Tasks tasks;
    for (std::uint32_t task = 0; task < count; ++task) tasks.add_policies(task);
    const auto add_policies = [&](pb::JobSpec& spec) {
      for (std::uint32_t task = 1; task < count; ++task)
        *spec.add_policies()->mutable_needs() = cores(task + 1 < count ? 5 + task : last_cores);
    };
    return submit(count, 5, add_policies, tasks);
  };
  const JobId too_large = submit_ending_with(200);
  const JobId one_fits = submit_ending_with(1);
  assign();
  EXPECT_THAT(std::vector({leases(too_large), leases(one_fits)}), ElementsAre(0, 1));
}

TEST_F(Dispatch, SmallTasksFillGapsOnlyWhileEarlierOnesAreInALargeOnesWay) {
  const ClientId worker = join(4);
  const JobId earlier = submit(1, 2);
  assign();
  const JobId large = submit(1, 4);
  const JobId small = submit(99);
  assign();
  EXPECT_EQ(leases(small), 2);
  end(earlier, worker);
  EXPECT_EQ(leases(small), 2);
  end(small, worker);
  end(small, worker);
  EXPECT_EQ(leases(large), 1);
  end(large, worker);
  EXPECT_EQ(leases(small), 4);
}

// The middling tasks leave a core over, so their job is always waiting for room too.
TEST_F(Dispatch, AJobThatAlwaysWaitsForRoomDoesNotStarveALargerTask) {
  const ClientId worker = join(5);
  const JobId middling = submit(99, 2);
  assign();
  const JobId large = submit(1, 4);
  assign();
  while (leases(large) == 0) end(middling, worker);
  EXPECT_LE(job(middling).count(pb::OK), 5);
}

TEST_F(Dispatch, PrefetchesOnlyTasksThatHaveProvedShort) {
  const ClientId worker = join(2);
  const JobId slow = submit(3);
  assign();
  end(slow, worker);
  EXPECT_EQ(load(worker), 2);
  end(slow, worker);
  end(slow, worker);

  const JobId quick = submit(99);
  assign();
  EXPECT_EQ(load(worker), 2);
  end(quick, worker, pb::OK, 10ms);
  EXPECT_EQ(load(worker), 2 + 2 * 5);
  EXPECT_THAT(jobs.hoarders(bag), IsEmpty());
}

TEST_F(Dispatch, PrefetchesNothingForAJobThatMayHaveToStop) {
  const ClientId worker = join(2);
  const JobId id = submit(99, 1, [](pb::JobSpec& spec) { spec.set_max_failures(1); });
  assign();
  end(id, worker, pb::OK, 1ms);
  EXPECT_EQ(load(worker), 2);
}

TEST_F(Dispatch, RevokesWhatWasPrefetchedForAnIdleWorker) {
  const ClientId worker = join(1);
  const JobId id = submit(5);
  assign();
  end(id, worker, pb::OK, 1ms);
  ASSERT_EQ(load(worker), 4);
  join(1);
  assign();
  EXPECT_THAT(jobs.hoarders(bag), ElementsAre(worker));
}

TEST_F(Dispatch, RevokesWhatWasPrefetchedForASlowJob) {
  const ClientId worker = join(1);
  const JobId quick = submit(999);
  assign();
  end(quick, worker, pb::OK, 10ms);
  const std::size_t before = load(worker);
  submit(1);
  end(quick, worker, pb::OK, 10ms);
  EXPECT_EQ(load(worker), before - 1);
  EXPECT_THAT(jobs.hoarders(bag), ElementsAre(worker));
}

TEST_F(Dispatch, FailuresTimeoutsAndLossesEachHaveTheirOwnBudget) {
  const ClientId worker = join(1);
  for (const pb::State last : {pb::FAILED, pb::TIMED_OUT, pb::LOST}) {
    const JobId id = submit(1, 1, [](pb::JobSpec& spec) {
      spec.mutable_policies(0)->set_retries(2);
      spec.set_timeout_retries(1);
    });
    assign();
    for (const auto& [state, backoff] : {std::pair(pb::FAILED, 250ms), {pb::TIMED_OUT, 250ms}, {pb::FAILED, 500ms}}) {
      end(id, worker, state);
      EXPECT_EQ(bag.next_timer(), bag.now() + backoff);
      EXPECT_EQ(leases(id), 0);
      pass(backoff);
      assign();
    }
    for (std::uint32_t loss = 1; loss < limits::losses; ++loss) end(id, worker, pb::LOST);
    end(id, worker, last);
    EXPECT_EQ(job(id).state(0).state, last);
  }
}

TEST(Retries, AQueueTasksBackoffDoublesUpToFiveMinutes) {
  const auto backoff = [](std::uint16_t failures) {
    return Duration(retry_time({.retries = 100, .failures = failures}, false, {})).count();
  };
  EXPECT_EQ(backoff(0), 250'000);
  EXPECT_EQ(backoff(3), 2'000'000);
  EXPECT_EQ(backoff(99), 300'000'000);
  EXPECT_EQ(backoff(100), 0);
  EXPECT_EQ(retry_time({.losses = limits::losses - 2}, true, from_micros(7)), 7);
  EXPECT_EQ(retry_time({.retries = 100, .losses = limits::losses - 1}, true, from_micros(7)), 0);
}

class Doubted : public Dispatch {
 protected:
  // The suspect fails task after task, while the other is still at its first.
  Doubted() {
    assign();
    while (load(suspect) > 0) end(id, suspect, pb::FAILED);
  }

  ClientId suspect = join(1);
  ClientId other = join(1);
  JobId id = submit(30);
};

TEST_F(Doubted, AWorkerThatFailsWhatAnotherCanDoIsSetAsideAndCostsNothing) {
  EXPECT_EQ(job(id).count(pb::FAILED), 8);
  while (job(id).count(pb::OK) < 29) end(id, other);
  EXPECT_THAT(jobs.probation().set_aside(id), ElementsAre(suspect));
  end(id, other);
  EXPECT_EQ(job(id).count(pb::OK), 30);
}

TEST_F(Doubted, AWorkerIsClearedIfItsTaskFailsElsewhereToo) {
  end(id, other);
  EXPECT_EQ(load(suspect), 0);
  end(id, other, pb::FAILED);
  EXPECT_EQ(load(suspect), 1);
  EXPECT_EQ(job(id).count(pb::FAILED), 8);
}

TEST_F(Doubted, AJobThatFailsEverywhereEndsWithOneAttemptEach) {
  while (!job(id).ended()) end(id, load(other) > 0 ? other : suspect, pb::FAILED);
  for (TaskIndex task = 0; task < 30; ++task) EXPECT_EQ(job(id).state(task).attempt, 1);
}

class Credit : public Dispatch {
 protected:
  void put(int count, std::size_t bytes = 1) {
    pb::Record record;
    record.mutable_put()->set_queue("q");
    for (; count > 0; --count) bag::append(*record.mutable_put()->mutable_payloads(), std::string(bytes, 'x'));
    bag.apply(std::move(record));
    deliver();
  }

  void deliver() {
    queues.assign(bag, "q", [&](pb::Record::QueueLease lease) {
      pb::Record record;
      *record.mutable_queue_lease() = std::move(lease);
      bag.apply(record);
    });
  }

  std::vector<std::uint64_t> held() const {
    return {bag.queue("q")->held_by(first).ids.size(), bag.queue("q")->held_by(second).ids.size()};
  }

  QueueDispatch queues;
  ClientId first = join(0);
  ClientId second = join(0);
};

TEST_F(Credit, TasksAreSharedEvenlyWithinEachConsumersCredit) {
  queues.add_credit("q", first, 4, 1);
  queues.add_credit("q", second, 10, 1);
  put(6);
  EXPECT_THAT(held(), ElementsAre(3, 3));
  put(20);
  EXPECT_THAT(held(), ElementsAre(4, 10));
  queues.add_credit("q", first, 2, 1);
  queues.add_credit("q", second, 2, 1);
  queues.withdraw(second);
  deliver();
  EXPECT_THAT(held(), ElementsAre(6, 10));
}

TEST_F(Credit, ThoseWhoTakeOnceAreServedInTurnAndOnlyOnce) {
  const ClientId gone = join(0);
  for (const ClientId taker : {gone, second, first}) queues.add_once("q", taker, 2);
  queues.withdraw(gone);
  put(1);
  EXPECT_THAT(held(), ElementsAre(0, 1));
  put(5);
  EXPECT_THAT(held(), ElementsAre(2, 1));
}

TEST_F(Credit, AConsumerHoardsOnlyWhileAnotherIsIdle) {
  queues.add_credit("q", first, 10, 2);
  put(3);
  EXPECT_THAT(queues.hoarders(bag, "q"), IsEmpty());
  queues.add_credit("q", second, 10, 1);
  EXPECT_THAT(queues.hoarders(bag, "q"), ElementsAre(first));
  put(1);
  EXPECT_THAT(queues.hoarders(bag, "q"), IsEmpty());
}

TEST_F(Credit, LargeTasksStopComingOnceAConsumerHasPlenty) {
  queues.add_credit("q", first, 100, 3);
  queues.add_credit("q", second, 100, 0);
  put(6, limits::payload_bytes);
  EXPECT_THAT(held(), ElementsAre(3, 2));
}

TEST_F(Credit, EachWaitingCallGetsATaskHoweverLarge) {
  for (int call = 0; call < 4; ++call) queues.add_credit("q", first, 1, 0);
  put(4, limits::payload_bytes);
  EXPECT_THAT(held(), ElementsAre(4, 0));
}

}  // namespace
}  // namespace taskbag::dispatch
