import contextlib
import csv
import io
import os
import pty
import re
import select
import subprocess
import time

from harness import await_file, until

STATES = {"waiting", "running", "ok", "failed", "timed_out", "lost", "blocked", "cancelled"}


def test_the_output_of_tasks_that_write_at_once_is_not_mixed(any_bag):
    talk = any_bag.script("talk", f"echo $1 begins; touch $1; {await_file('$((3 - $1))')}; echo $1 ends; echo e$1 >&2")
    done = any_bag("run", "-q", "-j", 2, "--range", "1..2", "--", talk, "{}")
    one, two = "1 begins\n1 ends\n", "2 begins\n2 ends\n"
    assert (done.stdout, done.stderr) in [(one + two, "e1\ne2\n"), (two + one, "e2\ne1\n")]


def test_keep_order_holds_back_a_task_that_ends_early(any_bag):
    script = f"if [ {{}} = 1 ]; then {await_file('3')}; fi; echo {{}}; touch {{}}"
    assert any_bag("run", "-k", "-j", 2, "--range", "1..3", "--shell", "--", script).stdout == "1\n2\n3\n"


def test_large_binary_output_arrives_whole(any_bag):
    data = any_bag.write("data", os.urandom(5_000_000)).read_bytes()
    assert any_bag("run", "--range", "1..3", "--", "cat", "data", text=False).stdout == data * 3
    assert any_bag("log", "cat", 2, text=False).stdout == data


def test_a_closed_pipe_cancels_the_job_and_exits_141(any_bag):
    run = any_bag.start("run", "--range", "1..100000", "--", "seq", 10000, stdout=subprocess.PIPE)
    assert run.popen.stdout.readline() == b"1\n"
    run.popen.stdout.close()
    assert run.wait() == 141
    assert any_bag.job("seq")["cancelled"] > 0


def test_the_logs_of_all_three_attempts_can_be_read(any_bag):
    flaky = any_bag.script("flaky", "n=$TASKBAG_ATTEMPT; echo out$n; echo err$n >&2; [ $n = 3 ]")
    assert any_bag("run", "--retries", 2, "--", flaky).stdout == "out3\n"
    for attempt in 1, 2, 3:
        done = any_bag("log", "flaky", 1, "--attempt", attempt)
        assert (done.stdout, done.stderr) == (f"out{attempt}\n", f"err{attempt}\n")
    assert any_bag("log", "flaky", 1).stdout == "out1\nout2\nout3\n"
    chunks = any_bag.json("log", "flaky", 1)["output"]
    assert chunks[0] == {"row": 1, "attempt": 1, "stream": "stdout", "text": "out1\n"}
    assert "row 1, attempt 1\nerr1\n" in any_bag("log", "flaky", "--all").stderr
    assert "3 attempts" in any_bag("log", "flaky", 1, "--attempt", 4, status=2).stderr


def test_follow_prints_while_the_task_runs_and_ends_with_it(any_bag):
    slow = any_bag.script("slow", f"echo early$1; touch started; {await_file('go')}; echo late$1")
    run = any_bag.start("run", "-j", 1, "--range", "1..2", "--", slow, "{}")
    until((any_bag / "started").exists)
    task, job = any_bag.start("log", "slow", 1, "--follow"), any_bag.start("log", "slow", "--follow")
    until(lambda: task.stdout == job.stdout == "early1\n", "live output")
    any_bag.write("go", "")
    assert (run.wait(), task.wait(), job.wait()) == (0, 0, 0)
    assert task.stdout == "early1\nlate1\n"
    assert job.stdout == "early1\nlate1\nearly2\nlate2\n"


def test_a_run_says_that_its_server_is_gone_and_prints_each_output_once(bag):
    server = bag.server()
    bag.worker("w")
    run = bag.start("run", "--range", "1..2", "--shell", "--", f"echo {{}}; [ {{}} = 1 ] || {await_file('go')}")
    until(lambda: run.stdout == "1\n", "the first task")
    server.kill()
    run.await_stderr("Lost the server")
    bag.write("go", "")
    bag.server()
    assert (run.wait(), run.stdout) == (0, "1\n2\n")


def test_json_is_one_document_with_a_count_for_each_state(any_bag):
    before = time.time()
    ran = any_bag.json("run", "--name", "j", "--range", "1..3", "--shell", "--", "echo noise; [ {} != 2 ]", status=1)
    assert ran == any_bag.json("wait", "j", status=1) == any_bag.json("status", "j") == any_bag.json("status")
    job, = ran["jobs"]
    assert {state: job[state] for state in STATES} == dict.fromkeys(STATES, 0) | {"ok": 2, "failed": 1}
    assert (job["name"], job["total"]) == ("j", 3)
    assert before <= job["submitted"] <= job["ended"] <= time.time()
    assert any_bag("log", "j").stdout == "noise\n" * 3


def test_a_task_that_has_not_run_has_nulls(bag):
    job, = bag.json("submit", "--range", "7..7", "--", "true")["jobs"]
    assert (job["total"], job["waiting"], job["ended"]) == (1, 1, None)
    expected = {"task": "1", "params": {"n": "7"}, "state": "waiting", "attempts": 0}
    assert bag.results("true")[0].items() >= (expected | dict.fromkeys(["exit", "started", "ended", "worker"])).items()


def test_results_join_the_input_to_the_outcome(any_bag):
    any_bag.write("runs.csv", "state,exit\nOhio,0\nIowa,7\n")
    any_bag("run", "--name", "j", "--csv", "runs.csv", "--shell", "--", "head -c 30M /dev/zero | tail -c 30M | wc; "
            "exit {exit}", status=1)
    rows = list(csv.DictReader(io.StringIO(any_bag("results", "j", "--format", "csv").stdout)))
    assert [(row["task"], row["param_state"], row["state"], row["exit"]) for row in rows] == [
        ("1", "Ohio", "ok", "0"), ("2", "Iowa", "failed", "7")]
    assert all(row["worker"] and float(row["seconds"]) > 0 and int(row["peak_memory"]) > 30 << 20 for row in rows)
    assert [row["task"] for row in any_bag.json("results", "j", "--state", "failed")["results"]] == ["2"]


def test_the_csv_of_results_holds_no_formula(bag):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "-1+A1"]
    plain = ["-1.5", "a;=1", 'say "hi", twice', "two\nlines"]
    bag("run", "-0", "--lines", "-", "--", "true", "{}", input="\0".join(formulas + plain))
    text = bag("results", "true").stdout
    assert [row["line"] for row in csv.DictReader(io.StringIO(text))] == ["'" + cell for cell in formulas] + plain
    assert '"a;=1"' in text
    assert [row["params"]["line"] for row in bag.results("true")] == formulas + plain


def test_a_terminal_shows_a_progress_line_with_an_estimate_and_erases_it(any_bag):
    screen, terminal = pty.openpty()
    step = any_bag.script("step", f"sleep 0.1; [ $1 -lt 3 ] && exit; {await_file('go')}; exit 0")
    run = any_bag.start("run", "-j", 1, "--range", "1..1000", "--", step, "{}",
                        stdout=terminal, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = bytearray()

    def shows(pattern):
        with contextlib.suppress(OSError):  # The terminal's other end is closed.
            if select.select([screen], [], [], 0)[0]:
                shown.extend(os.read(screen, 65536))
        return re.search(pattern, shown)

    until(lambda: shows(rb"\r[^\n]*step \[ +\] 2/1,000 done[^\r]*about \S+ left"), "an estimate")
    assert b"\n" not in shown
    any_bag("cancel", "step")
    until(lambda: shows(rb"\r\x1b\[Kstep: 2 ok, 998 cancelled"), "the report in the line's place")
    assert run.wait() == 1
    os.close(screen)


def test_a_pipe_gets_plain_lines_of_progress(bag):
    run = bag.start("run", "--name", "j", "--range", "1..2", "--shell", "--", f"[ {{}} = 1 ] || {await_file('go')}")
    run.await_stderr("j: 1/2 done")
    bag.write("go", "")
    assert run.wait() == 0
    assert "\r" not in run.stderr and "\x1b" not in run.stderr


def test_a_full_disk_is_named_and_the_job_goes_on_when_there_is_room(small_disk, any_bag):
    bag = any_bag
    bag("run", "--name", "earlier", "--", "echo", "safe")
    write = bag.script("write", f"[ $1 = 1 ] || {await_file('go')}; head -c 2M /dev/zero")
    run = bag.start("run", "--range", "1..4", "--", write, "{}")
    until(lambda: len(run.stdout) == 2 << 20, "the first task")
    small_disk.fill(leaving=1 << 20)
    bag.write("go", "")
    run.await_stderr("Output is held back")
    assert ".taskbag" in run.stderr
    assert bag.results("write")[0]["state"] == "ok"
    assert bag("log", "earlier").stdout == "safe\n"
    small_disk.free()
    assert run.wait() == 0
    assert len(run.stdout) == 8 << 20
    assert [row["attempts"] for row in bag.results("write")] == [1] * 4
