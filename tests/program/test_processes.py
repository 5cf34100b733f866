import os

import pytest
from harness import await_file, is_alive, lines_of, until

FAMILY = 5


def family(bag, ending="wait"):
    """A task with a child, a child in its own session, an orphan, and an orphan that hides and ignores SIGTERM."""
    bag.script("linger", "echo $$ >> pids; exec sleep 300")
    return bag.script("family", f"""
[ $TASKBAG_ATTEMPT = 1 ] || exit 0
./linger &
setsid ./linger &
(./linger &)
(trap '' TERM; env -i setsid ./linger > /dev/null 2>&1 &)
echo $$ >> pids
{ending}""")


def living_family(bag):
    until(lambda: len(lines_of(bag / "pids")) == FAMILY, "the task's descendants")
    return lines_of(bag / "pids")


def await_death(pids):
    until(lambda: not any(map(is_alive, pids)), "the death of every descendant")


def test_no_descendant_survives_a_timeout(any_bag):
    any_bag("run", "--timeout", "2s", "--", family(any_bag), status=1)
    assert not any(map(is_alive, living_family(any_bag)))


def test_no_descendant_survives_the_end_of_its_task(any_bag):
    run = any_bag.start("run", "--", family(any_bag, await_file("go")))
    pids = living_family(any_bag)
    any_bag.write("go", "")
    assert run.wait() == 0
    assert not any(map(is_alive, pids))


def test_no_descendant_survives_a_cancellation(any_bag):
    any_bag.start("run", "--", family(any_bag))
    pids = living_family(any_bag)
    any_bag("cancel", "family")
    await_death(pids)


def test_no_descendant_survives_a_killed_run(bag):
    run = bag.start("run", "--", family(bag))
    pids = living_family(bag)
    run.kill()
    await_death(pids)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_no_descendant_survives_its_worker_and_the_task_moves_to_another(bag, end):
    bag.server()
    first = bag.worker("first")
    bag("submit", "--", family(bag))
    pids = living_family(bag)
    until(lambda: bag.job("family")["running"] == 1, "the server to know")
    bag.worker("second")
    getattr(first, end)()
    await_death(pids)
    bag("wait", "family")
    assert bag.results("family")[0]["worker"] == "second"


def test_the_end_of_one_task_spares_the_orphans_of_another(any_bag):
    any_bag.start("run", "--", family(any_bag))
    pids = living_family(any_bag)
    any_bag("run", "--shell", "--", "sleep 300 > /dev/null 2>&1 &")
    assert all(map(is_alive, pids))


@pytest.mark.parametrize("served", [False, True])
def test_a_task_inherits_only_descriptors_0_to_2(bag, served):
    with open(os.devnull) as extra:
        leak = {"pass_fds": [extra.fileno()]}
        if served:
            bag.server()
            bag.worker("w", **leak)
        assert bag("run", "--shell", "--", "ls /proc/$$/fd; true", **leak).stdout.split() == ["0", "1", "2"]


def test_a_task_has_empty_stdin_and_no_signal_blocked_or_ignored(any_bag):
    assert any_bag("run", "--", "cat", input="not for the task").stdout == ""
    masks = any_bag("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout.split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0]


def test_a_task_runs_in_the_submitters_directory_with_its_path(any_bag):
    any_bag.script("elsewhere/bin/where", "pwd")
    place = any_bag / "elsewhere"
    done = any_bag("run", "--dir", any_bag.directory, "--", "where", cwd=place, env={"PATH": f"{place}/bin"})
    assert done.stdout == f"{place}\n"


def test_a_task_knows_its_job_task_and_attempt(any_bag):
    script = "echo $TASKBAG_JOB $TASKBAG_TASK $TASKBAG_ATTEMPT"
    assert any_bag("run", "-k", "--name", "j", "--range", "5..6", "--shell", "--", script).stdout == "j 1 1\nj 2 1\n"


def test_a_task_gets_its_workers_environment_and_what_env_names(bag):
    bag.server()
    bag.worker("w", env={"A": "worker", "B": "worker"})
    done = bag("run", "--env", "B", "--env", "D=x=y", "--shell", "--", "echo $A $B ${C-unset} $D",
               env=dict.fromkeys("ABC", "submitter"))
    assert done.stdout == "worker submitter unset x=y\n"


def test_a_run_with_no_server_gives_its_environment_to_its_own_tasks_only(bag):
    bag.start("run", "-j", 8, "--shell", "--", f"touch started; {await_file('go')}", env={"WHO": "first"})
    until((bag / "started").exists)
    assert bag("run", "--range", "1..9", "--", "printenv", "WHO", env={"WHO": "second"}).stdout == "second\n" * 9


def test_the_submitters_environment_is_not_stored_and_no_command_gives_values_back(any_bag):
    any_bag("run", "--env", "NAMED", "--", "false", env={"NAMED": "named-secret", "OTHER": "other-secret"}, status=1)
    stored = b"".join(path.read_bytes() for path in any_bag.directory.rglob("*") if path.is_file())
    assert b"named-secret" in stored and b"other-secret" not in stored
    for command in ["status"], ["results", "false"], ["why", "false"], ["why", "false", 1], ["log", "false"]:
        for form in [], ["--json"]:
            done = any_bag(*command, *form)
            assert "secret" not in done.stdout + done.stderr
