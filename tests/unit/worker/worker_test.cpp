#include <google/protobuf/message_lite.h>  // First, or clang-tidy confuses the one in net/frame.h with gtest's.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "worker_fixture.h"

namespace taskbag::worker {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Workers = WorkerFixture;

std::vector<std::uint32_t> listed(const pb::Join& join) {
  std::vector<std::uint32_t> tasks;
  for (const pb::Attempt& attempt : join.leases().tasks()) tasks.push_back(attempt.task());
  return tasks;
}

TEST_F(Workers, StartTasksByPriorityAndLetNoSmallOneOvertake) {
  send({shell(await_release)});
  job.mutable_policies(0)->mutable_needs(0)->set_amount(2);
  send({command({"true"})});
  job.mutable_policies(0)->mutable_needs(0)->set_amount(1);
  send({command({"true"})});
  job.set_priority(1);
  run(command({"true"}));
  write("release", "");
  result_of(2);
  EXPECT_THAT(server.ended, ElementsAre(3, 0, 1, 2));
}

TEST_F(Workers, ReportManyQueuedTasksTogether) {
  pb::Command instant;
  instant.set_sleep(0);
  send(std::vector(1000, instant));
  wait_until([&] { return server.ended.size() == 1000; });
  EXPECT_LT(server.reports, 250);
}

TEST_F(Workers, GiveBackOnlyWhatHasNotStarted) {
  send(std::vector(3, shell(await_release)));
  pb::Orders revoke;
  revoke.set_revoke(true);
  server.push(revoke);
  wait_until([&] { return server.tasks[2].returned == 1; });
  write("release", "");
  wait_until([&] { return server.ended.size() == 2; });
  EXPECT_THAT(server.ended, testing::UnorderedElementsAre(0, 1));
}

TEST_F(Workers, KillADroppedTaskAndDoNotMistakeItForItsSuccessor) {
  options.resources.set("cores", 1);
  send({shell(daemonize + "sh -c 'trap \"echo bye; touch warned; exit\" TERM; echo $$ >ready; " + await_release +
              "'; :"),
        command({"touch", "queued"})});
  pid_in("ready");
  next_task = 0;
  pb::Orders orders = orders_for({shell("echo second")});
  *orders.add_drop() = attempt(0);
  *orders.add_drop() = attempt(1);
  server.push(orders);
  EXPECT_EQ(result_of(0).state(), pb::OK);
  EXPECT_EQ(server.tasks[0].output, "second\n");
  EXPECT_TRUE(exists("warned"));
  EXPECT_FALSE(exists("queued"));
  EXPECT_FALSE(os::may_be_alive(pid_in("daemon")));
}

TEST_F(Workers, HoldResultsWithoutAServerAndDropWhatItCallsOutdated) {
  send({shell(await_release + "echo kept"), shell("echo $$ >outdated; exec sleep 60"), shell("echo $$ >last")});
  const std::uint32_t outdated = pid_in("outdated");
  server.go_down();
  write("release", "");
  pid_in("last");
  *server.outdated.add_tasks() = attempt(1);
  server.come_back();
  wait_until([&] { return server.offered && server.ended.size() == 2 && !os::may_be_alive(outdated); });
  EXPECT_THAT(listed(server.joins.back()), ElementsAre(0, 1, 2));
  EXPECT_THAT(server.ended, ElementsAre(0, 2));
  EXPECT_EQ(server.tasks[0].output, "kept\n");
}

TEST_F(Workers, DoNotClaimALeaseThatTheyWereGivingBack) {
  send(std::vector(3, shell(await_release)));
  wait_until([&] { return server.tasks[1].started; });
  server.stall();
  pb::Orders revoke;
  revoke.set_revoke(true);
  server.push(revoke);
  wait_until([&] { return server.has_stalled_report(); });
  server.go_down();
  server.come_back();
  wait_until([&] { return server.joins.size() == 2; });
  EXPECT_THAT(listed(server.joins.back()), ElementsAre(0, 1));
}

TEST_F(Workers, OfferARefusedReportAgainInOrder) {
  server.refusals_left = 1;
  EXPECT_EQ(output_of(shell("echo precious")), "precious\n");
  EXPECT_THAT(notices, Contains(HasSubstr("The disk is full.")));
}

TEST_F(Workers, MakeWritersWaitForASlowServerWhileTimeoutsStillWork) {
  start_worker();
  server.stall();
  send({shell("head -c 30M /dev/zero; touch finished")});
  job.mutable_policies(0)->set_timeout(500'000);
  send({command({"yes"})});
  job.mutable_policies(0)->set_timeout(0);
  send({command({"touch", "slot-was-freed"})});
  wait_until([&] { return exists("slot-was-freed"); });
  EXPECT_FALSE(exists("finished"));
  server.unstall();
  EXPECT_EQ(result_of(1).state(), pb::TIMED_OUT);
  EXPECT_LT(server.tasks[1].output.size(), 8 * MiB);
  EXPECT_EQ(result_of(0).state(), pb::OK);
  EXPECT_EQ(server.tasks[0].output.size(), 30 * MiB);
  EXPECT_LT(server.largest_report, MiB + 4 * KiB);
}

TEST_F(Workers, TakeMoreOutputOnceTheServerIsGone) {
  start_worker();
  server.stall();
  send({shell("head -c 20M /dev/zero; touch finished")});
  wait_until([&] { return server.has_stalled_report(); });
  server.go_down();
  wait_until([&] { return exists("finished"); });
  EXPECT_THAT(notices, Contains(HasSubstr("Lost the server")));
}

TEST_F(Workers, DrainByFinishingWhatRunsAndReturningTheRest) {
  options.resources.set("cores", 1);
  send({shell(await_release), command({"true"})});
  pb::Orders drain;
  drain.set_drain(true);
  server.push(drain);
  send({command({"true"})});
  wait_until([&] { return server.tasks[1].returned == 1 && server.tasks[2].returned == 1; });
  wait_until([&] { return server.tasks[0].started; });
  server.stall();
  write("release", "");
  wait_until([&] { return server.has_stalled_report(); });
  EXPECT_FALSE(done);
  server.unstall();
  wait_until([&] { return done; });
  EXPECT_THAT(server.ended, ElementsAre(0));
  EXPECT_EQ(result_of(0).state(), pb::OK);
}

TEST_F(Workers, TellTheServerAtOnceThatTheyAreDraining) {
  send({shell(await_release)});
  wait_until([&] { return server.tasks[0].started; });
  EXPECT_FALSE(server.draining);
  worker->drain();
  wait_until([&] { return server.draining; });
}

TEST_F(Workers, CountTasksAsLostWhenEveryProcessIsToldToTerminate) {
  EXPECT_EQ(run(shell("kill -TERM $PPID $$")).state(), pb::LOST);
}

TEST_F(Workers, StopByReportingRunningTasksAsLost) {
  options.resources.set("cores", 1);
  send({shell("echo $$ >pid; exec sleep 60"), command({"true"})});
  const std::uint32_t task = pid_in("pid");
  worker->stop();
  wait_until([&] { return done; });
  EXPECT_THAT(server.ended, ElementsAre(0));
  EXPECT_EQ(result_of(0).state(), pb::LOST);
  EXPECT_EQ(server.tasks[1].returned, 1);
  EXPECT_FALSE(os::may_be_alive(task));
}

TEST_F(Workers, StopEvenWithNoServerToReportTo) {
  send({shell("echo $$ >pid; exec sleep 60")});
  const std::uint32_t task = pid_in("pid");
  server.go_down();
  worker->stop();
  wait_until([&] { return done; });
  EXPECT_FALSE(os::may_be_alive(task));
}

TEST_F(Workers, LeaveWhenIdleButNotWhileBusy) {
  options.idle_timeout = 300ms;
  pb::Command sleep;
  sleep.set_sleep(400'000);
  EXPECT_EQ(run(sleep).state(), pb::OK);
  EXPECT_THAT(notices, testing::Not(Contains(HasSubstr("leaving"))));
  wait_until([&] { return done; });
}

TEST_F(Workers, LeaveNothingBehindWhenDestroyed) {
  send({shell(daemonize + "sleep 60")});
  const std::uint32_t daemon = pid_in("daemon");
  worker.reset();
  EXPECT_FALSE(os::may_be_alive(daemon));
}

TEST_F(Workers, LeaveNothingBehindWhenTheirProcessGroupIsKilled) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::setpgid(0, 0);
    net::Loop own_loop;
    const Worker doomed(own_loop, {.directory = scratch.path()}, options);
    own_loop.run();
  }
  wait_until([&] { return server.offered; });
  send({shell(daemonize + "echo $$ >main; sleep 60")});
  const std::uint32_t main = pid_in("main");
  ::kill(-child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  wait_until([&] { return !os::may_be_alive(main) && !os::may_be_alive(pid_in("daemon")); });
}

TEST_F(Workers, FailAndKillTheirTasksWhenTheGuardianDies) {
  send({shell(daemonize + "echo $$ >main; echo $PPID >guardian; sleep 60")});
  ::kill(static_cast<pid_t>(pid_in("guardian")), SIGKILL);
  EXPECT_THAT([&] { wait_until([] { return false; }); }, testing::ThrowsMessage<Error>(HasSubstr("signal 9")));
  EXPECT_FALSE(os::may_be_alive(pid_in("main")));
  EXPECT_FALSE(os::may_be_alive(pid_in("daemon")));
}

}  // namespace
}  // namespace taskbag::worker
