import os
import shlex
import signal
import subprocess
import time

import pytest
from harness import await_file, lines_of, until


class Sweep:
    """Runs ./work for each row. It fails while NAME.bad exists, and notes its start in a file that is not named."""

    def __init__(self, bag):
        self.bag = bag
        bag.script("work", 'echo "$1" >> started; echo "did $1"; [ ! -e "$1.bad" ]')

    def rows(self, *rows):
        self.bag.write("runs.csv", "\n".join(["name,value", *rows]))

    def run(self, *options, **more):
        """The names of the rows that were started."""
        self.bag.write("started", "")
        self.done = self.bag("run", "--csv", "runs.csv", *options, "--", "./work", "{name}", "{value}", **more)
        return sorted(lines_of(self.bag / "started"))


@pytest.fixture
def sweep(any_bag):
    return Sweep(any_bag)


def test_exactly_the_new_changed_and_unfinished_rows_run(sweep):
    sweep.rows("a,1", "b,2", "c,3", "d,4")
    bad = sweep.bag.write("c.bad", "")
    sweep.run(status=1)
    bad.unlink()
    sweep.rows("new,0", "d,4", "c,3", "b,20", "a,1")
    assert sweep.run("--resume", "--dry-run") == []
    assert sweep.done.stdout == "./work new 0\n./work c 3\n./work b 20\n"
    assert sweep.run("--resume", "-k") == ["b", "c", "new"]
    assert sweep.done.stdout == "did new\ndid c\ndid b\n"
    assert [row["kept"] for row in sweep.bag.results("work")] == [False, True, False, False, True]
    assert sweep.run("--resume") == []
    assert sweep.bag("log", "work").stdout == "did new\ndid d\ndid c\ndid b\ndid a\n"


def test_without_resume_a_sweep_runs_in_full(sweep):
    sweep.rows("a,1", "b,2")
    assert sweep.run("--resume") == sweep.run() == ["a", "b"]


def test_a_failure_from_before_a_resume_still_fails_run_and_wait(sweep):
    sweep.rows("a,1", "b,2")
    sweep.bag.write("a.bad", "")
    sweep.run(status=1)
    sweep.bag("wait", "work", status=1)
    sweep.rows("a,1", "b,2", "c,3")
    assert sweep.run("--resume", status=1) == ["a", "c"]
    sweep.bag("wait", "work", status=1)


def test_a_repeated_row_is_kept_only_as_often_as_it_ran(sweep):
    sweep.rows("a,1")
    sweep.run()
    sweep.rows("a,1", "a,1", "a,1")
    assert sweep.run("--resume") == ["a", "a"]


def test_a_named_file_counts_by_its_contents(sweep):
    sweep.rows("edited,e.txt", "touched,t.txt", "removed,r.txt", "option,--in=o.txt")
    edited, touched, removed, option = (sweep.bag.write(f"{name}.txt", "old") for name in "etro")
    sweep.run()
    times = edited.stat()
    edited.write_text("new")
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    os.utime(touched, (0, 0))
    removed.unlink()
    option.write_text("new")
    assert sweep.run("--resume") == ["edited", "option", "removed"]


def test_another_program_variable_or_directory_runs_again_but_another_path_does_not(sweep):
    sweep.rows("a,1")
    sweep.run()
    assert sweep.run("--resume", env={"PATH": os.environ["PATH"] + ":/elsewhere"}) == []
    program = sweep.bag / "work"
    program.write_text(program.read_text() + "# edited\n")
    assert sweep.run("--resume") == ["a"]
    assert sweep.run("--resume", "--env", "SEED=2") == ["a"]
    other = sweep.bag / "other"
    other.mkdir()
    sweep.bag("run", "--", "pwd")
    assert sweep.bag("run", "--dir", sweep.bag.directory, "--resume", "--", "pwd", cwd=other).stdout == f"{other}\n"


def test_a_named_directory_counts_by_what_is_in_it(sweep):
    rows = ["edited", "grown", "shrunk", "swapped", "same"]
    sweep.rows(*(f"{row},in/{row}/data" for row in rows), "first,common", "second,common", "here,.")
    for row in [*rows, "spare"]:
        sweep.bag.write(f"in/{row}/data/deep/file", "old")
    sweep.bag.write("common/file", "old")
    sweep.run()
    assert sweep.run("--resume") == []
    for name in "in/edited/data/deep/file", "in/grown/data/more", "common/file":
        sweep.bag.write(name, "new")
    (sweep.bag / "in/shrunk/data/deep/file").unlink()
    (sweep.bag / "in/swapped").rename(sweep.bag / "in/former")
    (sweep.bag / "in/spare").rename(sweep.bag / "in/swapped")
    assert sweep.run("--resume") == ["edited", "first", "grown", "second", "shrunk", "swapped"]
    assert sweep.run("--resume") == []


def test_a_directory_that_was_mended_before_a_retry_still_counts(bag):
    bag.write("common/a", "old\n")
    bag.script("show", 'cat "$2/$1"')
    run = ["run", "--resume", "-k", "--retries", 0, "--param", "x=a,b", "--", "./show", "{x}", "common"]
    bag(*run, status=1)
    time.sleep(1.1)  # Tasks that are less than a second apart count as one run.
    bag.write("common/b", "more\n")
    bag("retry", "show")
    time.sleep(0.05)  # File times lag by a tick of the kernel's clock.
    bag.write("common/a", "new\n")
    assert "new\n" in bag(*run).stdout


def test_a_directory_that_the_tasks_fill_does_not_make_them_run_again(any_bag):
    any_bag.write("results/old", "")
    any_bag.script("fill", 'sleep 0.05; echo $1 | tee "$2/$1"')
    run = ["run", "--resume", "-k", "--", "./fill", "{}", "results"]
    any_bag(run[0], "--range", "1..3", *run[1:])
    any_bag.write("results/plot", "")
    assert any_bag(run[0], "--range", "1..4", *run[1:]).stdout == "4\n"


def test_a_script_that_the_program_runs_and_a_variable_that_it_reads_count(bag):
    bag.script("outer", './inner "${SEED:-0}"')
    run = ["run", "--resume", "--", "./outer"]
    for version, seed in ("a", "1"), ("b", "1"), ("b", "2"):
        bag.script("inner", f"echo {version}$1")
        assert [bag(*run, env={"SEED": seed}).stdout for _ in range(2)] == [f"{version}{seed}\n", ""]


def test_a_task_whose_output_file_is_gone_runs_again(any_bag):
    run = ["run", "--resume", "--range", "1..3", "--shell", "--", "echo {} > {}.out; echo {}"]
    any_bag(*run)
    (any_bag / "2.out").unlink()
    assert any_bag(*run).stdout == "2\n"


def test_tasks_that_append_to_one_file_are_kept(any_bag):
    run = ["run", "--resume", "--range", "1..5", "--shell", "--", "echo {} >> all.txt"]
    any_bag(*run)
    any_bag(*run)
    assert sorted(lines_of(any_bag / "all.txt")) == list("12345")


def test_log_says_when_the_output_of_kept_tasks_was_forgotten(sweep):
    sweep.rows("a,1", "b,2")
    sweep.run()
    sweep.run("--resume")
    assert sweep.bag("log", "work").stderr == ""
    sweep.bag("forget", 1)
    assert "2 kept tasks was forgotten" in sweep.bag("log", "work").stderr
    assert sweep.run("--resume") == []


def start_held_run(bag, *source, **options):
    held = bag.script("held", f"echo $1 >> started; {await_file('go')}; echo $1")
    run = bag.start("run", "-j", 2, *(source or ["--range", "1..6"]), "--", held, "{}", **options)
    until(lambda: len(lines_of(bag / "started")) == 2, "two tasks")
    return run


def drain(bag, run):
    """Presses Ctrl-C, and returns the words of the command that the run suggests."""
    run.interrupt()
    run.await_stderr("Continue later with: ")
    until(lambda: bag.job("held")["cancelled"] == 4, "the drain")
    bag.write("go", "")
    assert run.wait() == 130
    assert sorted(run.stdout.split()) == ["1", "2"]
    return shlex.split(run.stderr.split("Continue later with: ")[1].splitlines()[0])[1:]


def test_the_first_ctrl_c_drains_and_says_how_to_continue(any_bag):
    sequel = drain(any_bag, start_held_run(any_bag))
    assert "--resume" in sequel
    any_bag(*sequel)
    assert sorted(lines_of(any_bag / "started")) == list("123456")


def test_a_run_that_read_stdin_can_be_continued_without_it(any_bag):
    with any_bag.write("list", "1\n2\n3\n4\n5\n6\n").open() as lines:
        any_bag(*drain(any_bag, start_held_run(any_bag, "--lines", "-", stdin=lines)))
    assert sorted(lines_of(any_bag / "started")) == list("123456")


def test_the_second_ctrl_c_stops_the_tasks(any_bag):
    run = start_held_run(any_bag)
    run.interrupt()
    run.await_stderr("Ctrl-C again")
    run.interrupt()
    assert run.wait() == 130
    assert any_bag.job("held")["cancelled"] == 6


def test_ctrl_c_works_while_nobody_reads_the_output(any_bag):
    flood = any_bag.script("flood", f"[ $1 = 1 ] || {await_file('never')}; seq 100000")
    run = any_bag.start("run", "-j", 1, "--range", "1..4", "--", flood, "{}",
                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    until(lambda: run.popen.stdout.readline() == b"1\n", "the flood")
    until(lambda: any_bag.job("flood")["running"] == 1, "the second task")
    for cancelled in 2, 3:
        run.interrupt()
        until(lambda: any_bag.job("flood")["cancelled"] == cancelled, "the effect of Ctrl-C")
    run.interrupt()
    assert run.wait() == 130


def test_a_job_that_is_still_going_is_not_resumed(any_bag):
    start_held_run(any_bag)
    assert "still going" in any_bag("run", "--resume", "--", "./held", status=2).stderr


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGHUP, signal.SIGTERM])
def test_a_killed_run_is_resumed_at_once(bag, death):
    step = bag.script("step", f"[ $1 = 1 ] || {await_file('go')}; echo $1")
    args = ["-j", 1, "--range", "1..3", "--", step, "{}"]
    run = bag.start("run", *args)
    until(lambda: run.stdout == "1\n", "the first result")
    run.signal(death)
    assert run.wait() != 0
    bag.write("go", "")
    assert bag("run", "--resume", *args).stdout == "2\n3\n"
