import os
import shlex
import signal

import pytest
from harness import await_file, lines_of, until


def outcomes(bag, job):
    return [(row["state"], row["attempts"]) for row in bag.results(job)]


@pytest.mark.parametrize("options, ending, state, status, cause", [
    ([], "exit 3", "failed", 3, "exit status 3"),
    ([], "kill -USR1 $$", "failed", 128 + signal.SIGUSR1, "killed by SIGUSR1"),
    (["--timeout", "1s"], "exec sleep 60", "timed_out", 128 + signal.SIGTERM, "timed out after 1s"),
    (["--memory", "20M"], "(head -c 80M /dev/zero; sleep 60) | tail -c 80M", "failed", 137, "out of memory"),
])
def test_the_report_names_the_task_the_cause_and_its_stderr(any_bag, options, ending, state, status, cause):
    doomed = any_bag.script("doomed", f"echo last words >&2; {ending}")
    report = any_bag("run", "--json", *options, "--param", "p=x", "--", doomed, "{p}", status=1).stderr
    for text in report, any_bag("why", "doomed").stdout, any_bag("why", "doomed", 1).stdout:
        assert "task 1 (p=x)" in text and cause in text and "| last words" in text
    row, = any_bag.results("doomed")
    assert (row["state"], row["exit"]) == (state, status)


def test_the_report_names_a_missing_program(any_bag):
    report = any_bag("run", "--param", "p=true,no-such-thing", "--", "{p}", status=1).stderr
    assert "task 2 (p=no-such-thing): no such program: no-such-thing" in report


def test_the_report_names_a_missing_output_and_a_missing_input(any_bag):
    any_bag.write("in.txt", "")
    any_bag.write("flow.yaml", """
steps:
  lazy: {run: echo forgot >&2, outputs: [out.txt]}
  thief: {run: rm in.txt}
  victim: {run: cat in.txt, inputs: [in.txt], after: [thief]}
""")
    report = any_bag("run", "flow.yaml", status=1).stderr
    assert "task lazy: missing output: out.txt\n    | forgot" in report
    assert "task victim: missing input: in.txt" in report


def test_the_report_groups_failures_and_its_command_retries_only_them(any_bag):
    work = any_bag.script("work", "echo $1; [ -e mended ] || exit $(($1 % 3))")
    report = any_bag("run", "--range", "1..14", "--", work, "{}", status=1).stderr
    assert "5 tasks failed: exit status 1" in report and "5 tasks failed: exit status 2" in report
    retry = shlex.split(report.split("Retry them with: taskbag")[1])
    any_bag(*retry, status=1)
    any_bag.write("mended", "")
    assert any_bag(*retry, "-k").stdout.split() == [str(n) for n in range(1, 15) if n % 3]
    assert outcomes(any_bag, "work")[:3] == [("ok", 3), ("ok", 3), ("ok", 1)]
    any_bag("wait", "work")
    assert "nothing to retry" in any_bag(*retry).stderr


def test_the_command_that_retries_offers_what_the_run_did(bag):
    report = bag("run", "-j", 99, "--cores", 99, "--provide", "seat=1", "--resource", "seat", "--",
                 "test", "-e", "mended", status=1).stderr
    bag.write("mended", "")
    bag(*shlex.split(report.split("Retry them with: taskbag")[1]))


def test_a_detached_retry_is_left_to_the_server(bag):
    bag("run", "--", "test", "-e", "mended", status=1)
    bag.write("mended", "")
    assert bag.json("retry", "test", "--detach")["jobs"][0]["waiting"] == 1
    bag.server()
    bag.worker("w")
    bag("wait", "test")


def test_failures_and_timeouts_have_their_own_budgets(any_bag):
    any_bag("run", "--name", "j", "--timeout", "500ms", "--retries", 2, "--timeout-retries", 1,
            "--param", "p=false,sleep", "--", "{p}", 60, status=1)
    assert outcomes(any_bag, "j") == [("failed", 3), ("timed_out", 2)]


def test_losing_a_worker_has_its_own_budget(bag):
    bag.server()
    bag("submit", "--name", "j", "--lost-retries", 1, "--retries", 5, "--shell", "--", "echo >> started; sleep 60")
    for attempt in 1, 2:
        worker = bag.worker(f"w{attempt}")
        until(lambda: outcomes(bag, "j") == [("running", attempt)], "the attempt")
        worker.kill()
    assert "its worker was lost" in bag("wait", "j", status=1).stderr
    assert outcomes(bag, "j") == [("lost", 2)]


def test_max_failures_starts_no_more_tasks(any_bag):
    report = any_bag("run", "-j", 1, "--max-failures", 2, "--range", "1..50", "--", "false", status=1).stderr
    assert "2 failed, 48 cancelled" in report and "--max-failures" in report


def test_a_worker_that_fails_every_task_is_set_aside_and_its_failures_are_refunded(bag):
    bag.server()
    for name in "broken", "good1", "good2":
        bag.worker(name, slots=1, env={"MOUNT": "" if name == "broken" else "there"})
    work = bag.script("work", f'[ "$MOUNT" ] || {{ touch failed; exit 1; }}; {await_file("failed")}; sleep 0.01\n'
                              f'[ $1 != 60 ] || {await_file("go")}')
    run = bag.start("run", "--range", "1..60", "--", work, "{}")
    run.await_stderr('"broken" is set aside')
    bag.write("go", "")
    assert run.wait() == 0
    assert {row["worker"] for row in bag.results("work")} <= {"good1", "good2"}


def test_a_task_that_fails_everywhere_sets_no_worker_aside(bag):
    bag.server()
    for name in "abc":
        bag.worker(name, slots=1)
    # The last three tasks end only if all three workers still take tasks.
    work = bag.script("work", f"[ $1 != 1 ] || exit 1; [ $1 -gt 27 ] || exit 0; touch $1; {await_file('28')}\n"
                              f"{await_file('29')}; {await_file('30')}")
    report = bag("run", "--range", "1..30", "--", work, "{}", status=1).stderr
    assert "29 ok, 1 failed" in report and "set aside" not in report


def start_held_run(bag):
    held = bag.script("held", f"echo $1 >> started; [ $1 = 1 ] || {await_file('go')}")
    run = bag.start("run", "-j", 1, "--range", "1..4", "--", held, "{}")
    until(lambda: len(lines_of(bag / "started")) == 2 and bag.job("held")["running"] == bag.job("held")["ok"] == 1)
    return run


def test_cancel_keeps_the_results_so_far_and_retry_does_the_rest(any_bag):
    run = start_held_run(any_bag)
    assert "has been running" in any_bag("why", "held", 2).stdout
    assert "has not ended" in any_bag("forget", "held", status=2).stderr
    any_bag("cancel", "held")
    assert run.wait() == 1
    assert [state for state, _ in outcomes(any_bag, "held")] == ["ok"] + ["cancelled"] * 3
    any_bag.write("go", "")
    any_bag("retry", "held")
    assert sorted(lines_of(any_bag / "started")) == list("12234")


def test_cancel_with_drain_lets_the_running_task_finish(any_bag):
    run = start_held_run(any_bag)
    any_bag("cancel", "held", "--drain")
    until(lambda: any_bag.job("held")["cancelled"] == 2, "the drain")
    any_bag.write("go", "")
    assert run.wait() == 1
    assert [state for state, _ in outcomes(any_bag, "held")] == ["ok", "ok", "cancelled", "cancelled"]


def test_a_wait_that_times_out_or_is_interrupted_leaves_the_job_alone(any_bag):
    run = start_held_run(any_bag)
    assert "timed out" in any_bag("wait", "held", "--timeout", "50ms", status=1).stderr
    impatient, patient = any_bag.start("wait", "held"), any_bag.start("wait", "held")
    for waiter in impatient, patient:
        waiter.await_stderr("1/4 done")
    impatient.interrupt()
    assert impatient.wait() == 130
    any_bag.write("go", "")
    assert (run.wait(), patient.wait()) == (0, 0)


def test_waiting_with_no_server_exits_3(bag):
    bag("submit", "--", "true")
    assert "taskbag server" in bag("wait", "true", status=3).stderr


@pytest.mark.parametrize("command", ["status", "wait", "why", "results", "log", "retry", "cancel", "forget"])
def test_an_unknown_job_exits_2(bag, command):
    assert '"nothing"' in bag(command, "nothing", status=2).stderr
    assert not bag.directory.exists()
    bag("run", "--", "true")
    assert '"nothing"' in bag(command, "nothing", status=2).stderr


def test_forget_removes_the_newest_job_of_a_name_with_its_output(any_bag):
    def stored():
        return b"".join(path.read_bytes() for path in (any_bag.directory / "logs").rglob("*") if path.is_file())

    for word in "older", "newer":
        any_bag("run", "--", "echo", word)
    assert b"newer" in stored()
    any_bag("forget", "echo")
    assert any_bag("log", "echo").stdout == "older\n"
    until(lambda: b"newer" not in stored(), "the log's removal")


def test_a_job_is_forgotten_after_its_lifetime_and_only_then(any_bag):
    any_bag("run", "--name", "lasting", "--", "true")
    any_bag("run", "--name", "long", "--lifetime", "1h", "--", "true")
    any_bag("run", "--name", "brief", "--lifetime", "1s", "--", "true")
    until(lambda: any_bag("status", "--names").stdout == "long\nlasting\n", "the end of the lifetime")


@pytest.mark.parametrize("command", ["take", "read"])
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGHUP, -1)])
def test_a_command_that_a_signal_ends_leaves_the_bag_to_other_hosts(bag, command, number, status):
    claim = bag.directory / "host"
    waiting = bag.start(command, "q", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    until(lambda: os.path.lexists(claim), "the bag to be open")
    waiting.signal(number)
    assert waiting.wait() == status
    assert not os.path.lexists(claim)
