#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "taskbag/limits.h"
#include "worker/fingerprint.h"
#include "worker_fixture.h"

namespace taskbag::worker {
namespace {

using testing::HasSubstr;
using Tasks = WorkerFixture;

TEST_F(Tasks, HaveTheirStreamsCapturedAndTheirTimesAndMemoryReported) {
  const std::int64_t before = to_micros(os::now());
  const pb::Result result = run(shell("echo out; echo err >&2; cat"));
  EXPECT_EQ(result.state(), pb::OK);
  EXPECT_TRUE(result.has_exit());
  EXPECT_EQ(result.attempt(), 3U);
  EXPECT_GE(result.started(), before);
  EXPECT_GT(result.ended(), result.started());
  EXPECT_GT(result.peak_memory(), 0U);
  EXPECT_EQ(result.tail(), "");
  EXPECT_EQ(server.tasks[0].output, "out\n");
  EXPECT_EQ(server.tasks[0].errors, "err\n");
}

TEST_F(Tasks, GetTheWorkersVariablesThenTheJobsThenTheCommands) {
  for (const char* name : {"FROM_WORKER", "FROM_JOB", "FROM_COMMAND", "TASKBAG_TASK"}) ::setenv(name, "worker", 1);
  job.add_env("FROM_JOB=job");
  job.add_env("FROM_COMMAND=job");
  pb::Command print = command(
      {"printenv", "FROM_WORKER", "FROM_JOB", "FROM_COMMAND", "TASKBAG_JOB", "TASKBAG_TASK", "TASKBAG_ATTEMPT", "PWD"});
  print.add_env("FROM_COMMAND=command");
  EXPECT_EQ(output_of(print), "worker\njob\ncommand\ntrial\nt0\n3\n" + scratch.path().string() + "\n");
}

TEST_F(Tasks, InheritNoDescriptorsSignalSettingsOrRaisedLimits) {
  const os::Fd leaky(::fcntl(STDERR_FILENO, F_DUPFD, 20));
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{.rlim_cur = 100, .rlim_max = usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &low);
  const auto handler = std::signal(SIGPIPE, SIG_IGN);
  start_worker();
  std::signal(SIGPIPE, handler);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(output_of(shell("ls /proc/$$/fd; ulimit -n")), "0\n1\n2\n100\n");
  EXPECT_EQ(output_of(command({"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"})),
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

TEST_F(Tasks, RunByTheHundredDespiteALowDescriptorLimit) {
  constexpr std::uint32_t count = 200;
  options.resources.set("cores", count);
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{.rlim_cur = 64, .rlim_max = usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &low);
  start_worker();
  ::setrlimit(RLIMIT_NOFILE, &usual);
  send(std::vector(count, command({"sleep", "60"})));
  wait_until([&] { return server.tasks[count - 1].started; });
  EXPECT_TRUE(server.ended.empty());
}

TEST_F(Tasks, AreFoundOnTheJobsPathAndMayLackAShebang) {
  std::filesystem::create_directory(scratch.path() / "bin");
  write("bin/greet", "echo hello $1\n");
  write("greet", "not executable", 0644);
  job.set_env(0, "PATH=.:bin");
  EXPECT_EQ(output_of(command({"greet", "you"})), "hello you\n");
}

TEST_F(Tasks, ThatCannotStartSayWhatIsMissing) {
  const auto why = [&](const std::string& program) {
    const pb::Result result = run(command({program}));
    EXPECT_EQ(result.state(), pb::FAILED);
    EXPECT_EQ(result.cause(), pb::CANNOT_START);
    return std::to_string(result.exit()) + " " + result.detail();
  };
  write("orphan", "#! /no/such/python -u\n");
  write("windows", "#!/bin/sh\r\n");
  write("data", "", 0644);
  EXPECT_EQ(why("nonesuch"), "127 no such program: nonesuch");
  EXPECT_EQ(why("./nonesuch"), "127 no such program: ./nonesuch");
  EXPECT_EQ(why("./orphan"), "127 no such interpreter for ./orphan: /no/such/python");
  EXPECT_THAT(why("./windows"), HasSubstr("Windows line endings"));
  EXPECT_EQ(why("./data"), "126 cannot execute ./data: Permission denied");
  EXPECT_THAT(why(std::string("true\0", 5)), HasSubstr("NUL"));
  job.set_directory("/no/such/mount");
  EXPECT_EQ(why("true"), "127 no such directory: /no/such/mount");
}

TEST_F(Tasks, DoNotRecreateAMissingJobDirectoryForTheirOutputs) {
  job.set_directory(scratch.path() / "unmounted");
  pb::Command step = command({"true"});
  step.add_outputs("out/file");
  EXPECT_EQ(run(step).cause(), pb::CANNOT_START);
  EXPECT_FALSE(exists("unmounted"));
}

TEST_F(Tasks, ReportTheirExitStatusOrSignalWithTheEndOfStderr) {
  const pb::Result failed = run(shell("seq 1000 >&2; exit 7"));
  EXPECT_EQ(failed.cause(), pb::EXIT_STATUS);
  EXPECT_EQ(failed.exit(), 7);
  EXPECT_EQ(failed.tail().size(), limits::tail_bytes);
  EXPECT_TRUE(failed.tail().ends_with("999\n1000\n"));

  const pb::Result killed = run(shell("kill -USR1 $$"));
  EXPECT_EQ(killed.cause(), pb::SIGNAL);
  EXPECT_EQ(killed.exit(), 128 + SIGUSR1);
  EXPECT_EQ(killed.detail(), "killed by SIGUSR1");
}

TEST_F(Tasks, NeedTheirInputsAndMustMakeTheirOutputs) {
  pb::Command step = shell("echo >made/deep/a");
  step.add_inputs("input");
  step.add_outputs("made/deep/a");
  step.add_outputs("b");
  const pb::Result without_input = run(step);
  EXPECT_EQ(without_input.cause(), pb::MISSING_INPUT);
  EXPECT_EQ(without_input.detail(), "missing input: input");
  write("input", "");
  const pb::Result without_output = run(step);
  EXPECT_EQ(without_output.cause(), pb::MISSING_OUTPUT);
  EXPECT_EQ(without_output.detail(), "missing output: b");
  write("b", "");
  EXPECT_EQ(run(step).cause(), pb::MISSING_OUTPUT);
  *step.mutable_argv()->rbegin() += "; touch b";
  EXPECT_EQ(run(step).state(), pb::OK);
}

TEST_F(Tasks, CanHaveFilesForStreams) {
  write("in", "text\n");
  pb::Command step = shell("cat; echo oops >&2; exit 1");
  step.set_stdin_file("in");
  step.set_stdout_file("logs/out");
  step.set_stderr_file("errors/err");
  EXPECT_EQ(run(step).tail(), "oops\n");
  EXPECT_EQ(read("logs/out"), "text\n");
  step.set_stderr_file("logs/out");
  run(step);
  EXPECT_EQ(read("logs/out"), "text\noops\n");
}

TEST_F(Tasks, ThatSleepAreTimersWithTimeouts) {
  job.mutable_policies(0)->set_timeout(40'000);
  pb::Command sleep = command({"nonesuch"});
  sleep.set_sleep(20'000);
  const pb::Result result = run(sleep);
  EXPECT_EQ(result.state(), pb::OK);
  EXPECT_GE(result.ended() - result.started(), 20'000);
  sleep.set_sleep(60'000'000);
  EXPECT_EQ(run(sleep).state(), pb::TIMED_OUT);
}

TEST_F(Tasks, ThatTimeOutAreKilledEvenIfTheyIgnoreSigterm) {
  job.mutable_policies(0)->set_timeout(300'000);
  const pb::Result result = run(shell("trap '' TERM; while :; do sleep 60; done"));
  EXPECT_EQ(result.state(), pb::TIMED_OUT);
  EXPECT_EQ(result.detail(), "timed out after 300ms");
}

TEST_F(Tasks, LeaveNoDaemonBehindAndSpareThoseOfOthers) {
  send({shell(daemonize + await_release)});
  const std::uint32_t daemon = pid_in("daemon");
  run(shell("sleep 60 >/dev/null 2>&1 & echo $! >other"));
  EXPECT_FALSE(os::may_be_alive(pid_in("other")));
  EXPECT_TRUE(os::may_be_alive(daemon));
  write("release", "");
  EXPECT_EQ(result_of(0).state(), pb::OK);
  EXPECT_FALSE(os::may_be_alive(daemon));
}

TEST_F(Tasks, WaitAWhileForLeftoversThatHoldTheirPipes) {
  send({shell("(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; echo late) &"), shell("sleep 60 & echo $! >pid")});
  EXPECT_EQ(result_of(0).state(), pb::OK);
  EXPECT_EQ(server.tasks[0].output, "late\n");
  EXPECT_EQ(result_of(1).state(), pb::OK);
  EXPECT_FALSE(os::may_be_alive(pid_in("pid")));
}

TEST_F(Tasks, AreKilledForGoingPastTheMemoryTheyAskedFor) {
  options.resources.set("memory", GiB);
  need("memory", 20 * MiB);
  const pb::Result result = run(shell("(head -c 60M /dev/zero; sleep 60) | tail -c 60M"));
  EXPECT_EQ(result.cause(), pb::OUT_OF_MEMORY);
  EXPECT_THAT(result.detail(), HasSubstr("20M"));
  EXPECT_GT(result.peak_memory(), 20 * MiB);
}

TEST_F(Tasks, SeeOnlyTheGpusTheyWereGiven) {
  ::setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab,6", 1);
  options.resources.set("gpus", 3);
  start_worker();
  ::unsetenv("CUDA_VISIBLE_DEVICES");
  const pb::Command show = command({"printenv", "CUDA_VISIBLE_DEVICES"});
  EXPECT_EQ(output_of(show), "\n");
  need("gpus", 1);
  send({shell(await_release)});
  job.mutable_policies(0)->mutable_needs(1)->set_amount(2);
  EXPECT_EQ(output_of(show), "GPU-ab,6\n");
  write("release", "");
  result_of(1);
  EXPECT_EQ(output_of(show), "4,GPU-ab\n");
}

TEST_F(Tasks, OfASweepCarryTheFingerprintThatAResumeWouldFind) {
  job.mutable_sweep();
  for (const pb::Command& writes : {shell("echo small >out"), shell("head -c 3M /dev/zero >out")}) {
    const std::uint64_t fingerprint = run(writes).fingerprint();
    EXPECT_NE(fingerprint, 0U);
    EXPECT_EQ(fingerprint, Fingerprints().of(job.directory(), job.env(), writes));
  }
  write("script", "#!/bin/sh\necho '#' >>script\n");
  EXPECT_EQ(run(command({"./script"})).fingerprint(), 0U);
}

}  // namespace
}  // namespace taskbag::worker
