#include "dispatch/plan_dispatch.h"

#include <random>

#include "fixture.h"

namespace taskbag::dispatch {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr std::uint64_t plan = 77;

struct Planned {
  std::uint32_t machine = 0;
  std::uint64_t start = 0;
  std::vector<TaskIndex> parents{};
};

class Plans : public Dispatch {
 protected:
  void rent(std::uint32_t machine, std::int64_t core_count) {
    pb::Record record;
    record.mutable_joined()->set_id(machine);
    pb::Holder& holder = *record.mutable_joined()->mutable_holder();
    *holder.mutable_resources() = cores(core_count);
    holder.set_plan(plan);
    holder.set_machine(machine);
    bag.apply(record);
    plans.offer(ClientId{machine});
  }

  JobId submit_plan(const std::vector<Planned>& planned) {
    pb::Tasks tasks;
    for (const auto& [machine, start, parents] : planned) {
      tasks.add_machines(machine);
      tasks.add_planned_starts(start);
      tasks.add_parent_counts(parents.size());
      tasks.mutable_parents()->Add(parents.begin(), parents.end());
    }
    const auto own = [](pb::JobSpec& spec) {
      spec.set_plan(plan);
      spec.set_owner(plan);
    };
    return submit(planned.size(), 1, own, tasks);
  }

  void announce(const PlanNotice& notice) {
    pb::Record record;
    record.mutable_set_value()->set_key(PlanNotice::key(plan));
    record.mutable_set_value()->set_value(notice.encode());
    bag.apply(record);
  }

  std::optional<Time> serve(JobId id) {
    return plans.assign(bag, bag.now(), {id}, {}, [&](const bag::Job& job, TaskIndex task, ClientId worker) {
      pb::Record record;
      record.mutable_lease()->set_job(number(job.id()));
      record.mutable_lease()->set_holder(number(worker));
      record.mutable_lease()->add_tasks(task);
      bag.apply(record);
    });
  }

  PlanDispatch plans;
};

TEST_F(Plans, ATaskOvertakesOnlyIntoRoomThatEarlierOnesLeave) {
  const JobId id = submit_plan({{1, 0}, {2, 10, {0}}, {2, 20}, {2, 30}});
  rent(2, 2);
  serve(id);
  EXPECT_THAT(job(id).leases(), ElementsAre(Pair(2, ClientId{2})));
}

TEST_F(Plans, AReplayedTaskWaitsForItsTime) {
  announce({.pace = 0.5});
  const JobId id = submit_plan({{1, 4000}});
  rent(1, 1);
  EXPECT_EQ(serve(id), bag.now() + 2s);
  EXPECT_EQ(leases(id), 0);
  pass(2s);
  EXPECT_EQ(serve(id), std::nullopt);
  EXPECT_EQ(leases(id), 1);
}

TEST_F(Plans, PlacesAndOrderSurviveASnapshot) {
  const JobId id = submit_plan({{2, 20}, {2, 10}, {1, 0}});
  bag::Bag restored;
  for (const auto& write : bag.snapshot()) {
    pb::Piece piece;
    write(piece);
    restored.restore(std::move(piece));
  }
  bag = std::move(restored);
  rent(2, 1);
  serve(id);
  EXPECT_THAT(job(id).leases(), ElementsAre(Pair(1, ClientId{2})));
}

TEST_F(Plans, NoFailuresTiesOrLostMachinesCauseADeadlock) {
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    bag = {};
    plans = {};
    jobs = JobDispatch();
    constexpr TaskIndex count = 40;
    std::vector<Planned> planned;
    for (TaskIndex task = 0; task < count; ++task) {  // Parents stand after their children.
      planned.push_back({static_cast<std::uint32_t>(random() % 4), (count - task) / 5});
      if (task + 1 < count) planned.back().parents.push_back(task + 1 + (random() % (count - task - 1)));
    }
    pass(1s);
    const JobId id = submit_plan(planned);
    rent(1, 1);
    rent(2, 2);
    announce({.given_up = {3}});
    for (serve(id); leases(id) > 0; serve(id)) {
      const auto lease = std::next(job(id).leases().begin(), static_cast<int>(random() % leases(id)));
      end(id, lease->second, random() % 20 == 0 ? pb::FAILED : pb::OK);
    }
    EXPECT_TRUE(job(id).ended()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace taskbag::dispatch
