import json
import os
import signal
from pathlib import Path

import pytest
from fleets import HELD, await_note, await_starts, labels, the_fleet
from harness import await_file, is_alive, lines_of, until

START = 'echo "$TASKBAG_LABEL" >> rented; sh -c "exec $TASKBAG_WORKER" & echo $! > "$TASKBAG_LABEL.pid"'
STOP = 'echo "$TASKBAG_LABEL" >> released'


def workers_of(bag):
    """The processes of the workers that this bag's fleets have started."""
    def is_one(process):
        try:
            words = (process / "cmdline").read_bytes()
        except OSError:
            return False
        return b"\0--allocation\0" in words and os.fsencode(bag.directory) in words
    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if is_one(process)]


@pytest.fixture(autouse=True)
def end_workers(bag):
    yield
    bag.close()
    for pid in workers_of(bag):
        if is_alive(pid):
            os.kill(pid, signal.SIGKILL)


def test_a_fleet_grows_within_its_limit_and_lets_idle_workers_go(bag):
    bag.server()
    bag("fleet", "add", "local", "--max-workers", 2, "--cores", 2, "--idle-timeout", "1s")
    assert labels(bag) == []
    bag("submit", "--name", "sweep", "--range", "1..9", "--", *HELD)
    await_starts(bag, 4)
    assert sorted(bag.workers()) == sorted(labels(bag)) and the_fleet(bag)["submitted"] == 2
    bag.write("go", "")
    bag("wait", "sweep")
    until(lambda: not labels(bag), "the allocations to go")
    assert workers_of(bag) == [] and the_fleet(bag)["failures"] == 0


def test_the_commands_are_told_the_size_and_the_type_as_text(bag):
    bag.server("--listen", "127.0.0.1:0")
    start = 'printf "%s\\n" "$TASKBAG_TYPE" $TASKBAG_CORES $TASKBAG_MEMORY $TASKBAG_GPUS "$TASKBAG_WORKER" > told; '
    bag("fleet", "add", "command", "--type", "$(touch x) 'y", "--gpus", 2, "--provide", "licence=2",
        "--start", start + START, "--stop", STOP, "--idle-timeout", "1s")
    bag("submit", "--name", "j", "--range", "1..2", "--gpus", 1, "--memory", "64M", "--resource", "licence", "--",
        "true")
    bag("wait", "j")
    *told, worker = lines_of(bag / "told")
    assert told == ["$(touch x) 'y", "2", str(128 << 20), "2"] and not (bag / "x").exists()
    key = json.loads((bag.directory / "worker-access.json").read_text())["key"]
    assert "worker-access.json" in worker and key not in worker
    until(lambda: not labels(bag), "the machine to be released")
    assert set(lines_of(bag / "released")) == set(lines_of(bag / "rented"))


@pytest.mark.parametrize("options, words", [
    (["command", "--start", "echo over quota >&2; exit 7", "--stop", "true"], "exited with 7: over quota"),
    (["command", "--start", "sleep 60", "--stop", "true", "--command-timeout", "200ms"], "did not end within"),
    (["command", "--start", "true", "--stop", "true", "--boot-timeout", "1s"], "had no worker within"),
    (["local", "--worker-arg=--nonsense"], "--nonsense"),
])
def test_failures_back_off_and_are_shown(bag, options, words):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", *options)
    bag("submit", "--name", "j", "--", "true")
    fleet = until(lambda: (fleet := the_fleet(bag))["failures"] >= 2 and fleet, "a second failure")
    assert words in fleet["note"] and fleet["submitted"] <= fleet["failures"] + 1
    until(lambda: words in bag("why", "j").stdout, "the reason")
    bag("fleet", "remove", options[0])
    assert "fleet" not in bag("why", "j").stdout


def test_tasks_that_no_allocation_could_hold_start_none(bag):
    bag.server()
    bag("fleet", "add", "local", "--cores", 2, "--time-limit", "10m")
    bag("submit", "--name", "long", "--timeout", "1h", "--", "true")
    await_note(bag, "starts nothing for tasks that need 1h")
    bag("cancel", "long")
    bag("submit", "--name", "wide", "--cores", 3, "--", "true")
    until(lambda: "starts nothing for tasks that need 3 cores" in bag("why", "wide").stdout, "the reason")
    assert the_fleet(bag)["submitted"] == 0


def test_an_idle_worker_that_is_too_small_makes_way(bag):
    bag.server()
    bag("fleet", "add", "local", "--cores", 2, "--max-workers", 1)
    for cores in 1, 2:
        bag("submit", "--name", f"on{cores}", "--cores", cores, "--", "true")
        bag("wait", f"on{cores}")
    assert the_fleet(bag)["submitted"] == 2


def test_a_small_busy_worker_finishes_its_task_and_makes_way_for_a_large_one(bag):
    bag.server()
    bag("fleet", "add", "local", "--cores", 4, "--max-workers", 1)
    bag("submit", "--name", "first", "--", "sh", "-c", f"touch begun; {await_file('on')}")
    until((bag / "begun").exists, "the first task")
    bag("submit", "--name", "sweep", "--range", "1..4", "--", *HELD)
    until(lambda: [worker["state"] for worker in bag.json("workers")["workers"]] == ["draining"], "the trade")
    bag.write("on", "")
    await_starts(bag, 4)
    bag.write("go", "")
    bag("wait", "first", "sweep")
    assert bag.results("first")[0]["attempts"] == 1
    assert (the_fleet(bag)["submitted"], the_fleet(bag)["failures"]) == (2, 0)


def test_the_only_worker_goes_on_using_the_slots_beside_a_long_task(bag):
    bag.server()
    bag("fleet", "add", "local", "--cores", 4, "--max-workers", 1)
    script = f"echo >> started; test $0 = 2 || {await_file('go')}"
    bag("submit", "--name", "first", "--range", "1..2", "--", "sh", "-c", script, "{}")
    await_starts(bag, 2)
    bag("run", "--range", "1..6", "--", "sh", "-c", "sleep 0.2", "{}")
    bag.write("go", "")
    bag("wait", "first")
    assert the_fleet(bag)["submitted"] == 1


def test_a_worker_takes_no_task_that_would_outlast_it(bag):
    bag.server()
    bag("submit", "--name", "long", "--timeout", "1h", "--", "true")
    bag("submit", "--name", "short", "--timeout", "1m", "--", "true")
    bag.worker("brief", "--time-left", "10m")
    bag("wait", "short")
    assert "It needs 1h00m by the timeout, but no worker has more than" in bag("why", "long", 1).stdout
    bag.worker("lasting", "--time-left", "2h")
    bag("wait", "long")
    assert bag.results("long")[0]["worker"] == "lasting"


def test_without_a_timeout_a_worker_goes_by_the_estimate(bag):
    bag.server()
    for name, runtime in ("long", "1h"), ("short", "1m"):
        bag.write(f"{name}.yaml", json.dumps({"steps": {"a": {"run": "true", "runtime": runtime}}}))
        bag("submit", f"{name}.yaml")
    bag.worker("brief", "--time-left", "10m")
    bag("wait", "short")
    assert "It needs 1h00m by" in bag("why", "long", "a").stdout and bag.results("long")[0]["attempts"] == 0


def test_without_a_timeout_or_an_estimate_a_worker_goes_by_what_the_jobs_tasks_have_taken(bag):
    bag.server()
    script = f"echo >> started; if mkdir first; then sleep 2; else {await_file('go')}; fi"
    bag("submit", "--name", "j", "--range", "1..3", "--", "sh", "-c", script)
    bag.worker("lasting", slots=1)
    await_starts(bag, 2)
    bag("worker", "--time-left", "1500ms")
    assert [result["attempts"] for result in bag.results("j")] == [1, 1, 0]


@pytest.mark.parametrize("victims", ["worker", "worker outright", "task first", "task that exits first"])
def test_the_end_of_an_allocation_costs_no_retry(bag, victims):
    bag.server()
    trap = "trap 'exit 143' TERM; " if victims == "task that exits first" else ""
    bag("submit", "--name", "j", "--retries", 0, "--lost-retries", 0, "--",
        "sh", "-c", f"{trap}echo $$ >> started; {await_file('go')}")
    worker = bag.worker("first", "--allocation", "a")
    await_starts(bag, 1)
    if victims.startswith("task"):
        task = int(lines_of(bag / "started")[0])
        os.kill(task, signal.SIGTERM)
        until(lambda: not is_alive(task), "the task to die")
    worker.signal(signal.SIGKILL if victims == "worker outright" else signal.SIGTERM)
    worker.wait()
    bag.write("go", "")
    bag.worker("second")
    bag("wait", "j")
    assert bag.results("j")[0]["attempts"] == 2


def test_a_task_that_fails_on_an_allocation_has_failed(bag):
    bag.server()
    bag.worker("w", "--allocation", "a")
    bag("submit", "--name", "j", "--retries", 0, "--", "false")
    bag("wait", "j", status=1)
    assert [(result["state"], result["attempts"]) for result in bag.results("j")] == [("failed", 1)]


def test_a_task_that_outlasts_every_allocation_ends_with_that_reason(bag):
    bag.server()
    bag("fleet", "add", "local", "--time-limit", "1500ms")
    bag("submit", "--name", "j", "--", "sleep", 600)
    bag("wait", "j", status=1)
    assert bag.results("j")[0]["state"] == "lost"
    assert "it outlasts its allocations" in bag("why", "j", 1).stdout


def test_failures_before_a_retry_do_not_count_as_allocations_that_ended(bag):
    bag.server()
    plain = bag.worker("plain")
    script = f"test -e fixed || exit 1; echo >> started; {await_file('go')}"
    bag("run", "--name", "j", "--retries", 0, "--", "sh", "-c", script, status=1)
    for _ in range(2):
        bag("retry", "j", status=1)
    plain.stop()
    bag.write("fixed", "")
    retry = bag.start("retry", "j")
    until(lambda: bag.results("j")[0]["state"] == "waiting", "the retry")
    until(lambda: bag("worker", "--time-left", "1500ms") and (bag / "started").exists(), "an attempt that is cut off")
    bag.write("go", "")
    bag.worker("last")
    assert retry.wait() == 0


def test_remove_leaves_nothing_even_without_a_server(bag):
    server = bag.server()
    bag("fleet", "add", "local")
    bag("submit", "--name", "j", "--", *HELD)
    await_starts(bag, 1)
    assert server.stop() == 0 and workers_of(bag)
    bag("fleet", "remove", "local")
    assert workers_of(bag) == [] and bag.json("fleet", "list")["fleets"] == []
    assert not (bag.directory / "worker-logs").exists()


def test_remove_says_what_it_cannot_stop_and_forgets_it_only_by_force(bag):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "command", "--start", "true", "--stop", "echo no credentials; false")
    bag("submit", "--", "true")
    (label,) = until(lambda: labels(bag, "booting"), "a machine")
    bag("fleet", "remove", "command", "--timeout", 0, status=1)
    await_note(bag, "no credentials")
    assert f"{label} may be left" in bag("fleet", "remove", "command", "--timeout", 0, "--force").stderr
    assert bag.json("fleet", "list")["fleets"] == []


def test_a_machine_that_the_fleet_has_no_record_of_is_stopped(bag):
    bag.server("--listen", "127.0.0.1:0")
    start = 'mkdir "$TASKBAG_LABEL" "${TASKBAG_LABEL}99"'
    bag("fleet", "add", "command", "--start", start, "--stop", f'rm -rf "$TASKBAG_LABEL"; {STOP}', "--list", "ls")
    bag("submit", "--", "true")
    (label,) = until(lambda: labels(bag, "booting"), "a machine")
    until(lambda: lines_of(bag / "released") and labels(bag) == [label], "the stray to go")
    assert set(lines_of(bag / "released")) == {f"{label}99"}


def test_a_failover_leaks_and_doubles_nothing(bag, cluster):
    cluster.init().start()
    bag("fleet", "add", "command", "--max-workers", 5, "--cores", 1, "--idle-timeout", "2s",
        "--start", START, "--stop", STOP)
    bag("submit", "--name", "sweep", "--range", "1..2", "--", *HELD)
    await_starts(bag, 2)
    cluster.kill(cluster.leader(), with_etcd=True)
    bag("submit", "--name", "later", "--", *HELD)
    await_starts(bag, 3)
    bag.write("go", "")
    bag("wait", "sweep", "later")
    until(lambda: not labels(bag), "the machines to be released")
    assert len(lines_of(bag / "rented")) == 3 and set(lines_of(bag / "released")) == set(lines_of(bag / "rented"))


def test_workers_elsewhere_need_a_server_that_listens(bag):
    assert "--listen" in bag("fleet", "add", "slurm", status=2).stderr
    bag.server("--listen", "127.0.0.1:0").stop()
    bag.server()
    bag("fleet", "add", "command", "--start", START, "--stop", STOP)
    bag("submit", "--", "true")
    await_note(bag, "Start it with --listen")
    assert the_fleet(bag)["submitted"] == 0


def test_a_dry_run_prints_the_command_and_the_script(bag):
    text = bag("fleet", "add", "slurm", "--dry-run", "--cores", 16, "--memory", "4G", "--gpus", 2, "--time-limit", "2h",
               "--", "--comment=a b").stdout
    assert text.startswith("sbatch ") and "#!/bin/sh\nexec " in text and "worker-access.json" in text
    assert "--cpus-per-task=16 --mem=4096M --gres=gpu:2 --time=120 '--comment=a b'" in text
    assert list(bag.cwd.iterdir()) == []


@pytest.mark.parametrize("words, complaint", [
    ("add", "slurm|command|local"),
    ("add command --start x", "--stop"),
    ("add slurm --dry-run -- -Jmine", "cannot be given -J"),
    ("add slurm --dry-run -- --cluster=other", "cannot be given --cluster"),
    ("add local -- -p x", "for sbatch"),
    ("add local --name other --max-workers 501", "--max-workers"),
    ("add local", "already"),
    ("remove other", 'no fleet "other"'),
    ("list --cores 2", "is for taskbag fleet add"),
])
def test_bad_usage_is_refused(bag, words, complaint):
    bag("fleet", "add", "local")
    assert complaint in bag("fleet", *words.split(), status=2).stderr
    assert the_fleet(bag)["name"] == "local"
