"""`taskbag run --plan`: machines are rented and released, tasks keep their places, and the budget holds."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import ROOT, TASKBAG, await_file, free_ports, is_alive, lines_of, until

EXAMPLES = sorted((ROOT / "examples/ensemble").glob("*.yaml"))
HOUR = 3_600_000
START = 'echo $TASKBAG_LABEL >> started; eval "$TASKBAG_WORKER" > /dev/null 2>&1 & echo $! > $TASKBAG_LABEL.pid'
STOP = "echo $TASKBAG_LABEL >> stopped"


def write_plan(bag, steps, rented=(0,), quantum=1000, cores=1, budget=None):
    """`steps` maps a name to (command, machine, start, end, parents...). A quantum costs 1."""
    flow = {name: {"run": run, "after": list(after)} for name, (run, _, _, _, *after) in steps.items()}
    path = bag.write("flow.yaml", json.dumps({"steps": flow}))
    tasks = [{"workflow": 0, "id": name, "vm": vm, "cores": 1, "start_ms": start, "end_ms": end}
             for name, (_, vm, start, end, *_) in steps.items()]
    vms = []
    for vm, since in enumerate(rented):
        released = max(task["end_ms"] for task in tasks if task["vm"] == vm)
        vms.append({"id": vm, "type": "box", "rented_ms": since, "released_ms": released,
                    "money": max(-((since - released) // quantum), 1)})
    end = max(task["end_ms"] for task in tasks)
    box = {"name": "box", "cores": cores, "price_per_hour": HOUR / quantum, "quantum_ms": quantum, "minimum_ms": 0,
           "boot_ms": 0}
    plan = {"makespan_ms": end, "money": sum(vm["money"] for vm in vms), "unfairness": 0, "vms": vms, "tasks": tasks,
            "workflows": [{"finish_ms": end, "slowdown": 1}]}
    workflow = {"name": "flow", "path": str(path), "directory": str(bag.cwd)}
    bag.write("p.json", json.dumps(
        {"version": 1, "workflows": [workflow], "machines": [box], "budget": budget, "pick": 1, "plans": [plan]}))


def run_plan(bag, *args, status=0):
    done = bag("run", "--plan", "p.json", "--json", *args, status=status)
    return json.loads(done.stdout)["plan"], done.stderr


def test_gpus_and_named_resources_are_planned_and_offered(bag):
    bag.write("flow.yaml", "params: {n: 1..2}\nsteps: {train: {for_each: n, run: 'true', runtime: 200ms, gpus: 1},\n"
                           "        check: {run: 'true', runtime: 200ms, resources: {licence: 1}}}")
    bag.write("m.yaml", "machines: [{name: plain, cores: 4, price: 1}]")
    plan = ["plan", "flow.yaml", "--machines", "m.yaml", "--effort", 0.05, "--out", "p.json"]
    assert "needs 1 core and 1 gpus" in bag(*plan, status=2).stderr
    bag.write("m.yaml", "machines: [{name: plain, cores: 4, price: 1, resources: {licence: 1}},\n"
                        "           {name: card, cores: 4, price: 9, gpus: 1, available: 1}]")
    bag(*plan)
    for each in json.loads((bag / "p.json").read_text())["plans"]:
        first, second, check = sorted(each["tasks"], key=lambda task: (task["id"] == "check", task["start_ms"]))
        assert [each["vms"][task["vm"]]["type"] for task in (first, second, check)] == ["card", "card", "plain"]
        assert first["end_ms"] <= second["start_ms"]
    run_plan(bag)
    assert bag.job("flow")["ok"] == 3


def machine_of(result):
    return int(result["worker"].rsplit("-", 1)[1])


def places(bag):
    return {result["task"]: machine_of(result) for result in bag.results("flow") if result["worker"]}


def machines(bag):
    """The processes of this bag's rented workers, by machine."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = file.read_text(errors="replace").split("\0")
        except OSError:
            continue
        if "--machine" in words and any(word.startswith(str(bag.directory)) for word in words):
            found[int(words[words.index("--machine") + 1]) - 1] = int(file.parent.name)
    return found


@pytest.fixture(autouse=True)
def no_machine_is_left(bag):
    yield
    until(lambda: not machines(bag), "the rented workers to leave")


def listening_server(bag):
    return bag.server("--listen", f"127.0.0.1:{free_ports(1)[0]}")


@pytest.mark.parametrize("with_server", [False, True])
def test_a_replay_runs_each_task_on_its_machine_and_no_sooner_than_planned(bag, with_server):
    if with_server:
        bag.server()
        bag.worker("bystander")
    saved = bag.json("plan", *EXAMPLES, "--out", "p.json")
    plan = saved["plans"][saved["pick"] - 1]
    scale = 2000 / plan["makespan_ms"]
    report, stderr = run_plan(bag, "--replay", f"{scale:.9f}")
    assert report["planned"] == {key: plan[key] for key in ("makespan_ms", "money", "unfairness")}
    assert report["actual"]["makespan_ms"] >= plan["makespan_ms"] * 0.99
    assert report["actual"]["money"] == pytest.approx(sum(vm["actual"]["money"] for vm in report["vms"]))
    assert re.search(r"PLANNED +ACTUAL.*\ntime .*\nmoney .*\nmachines .*\nslowdown of digits ", stderr)
    for index, workflow in enumerate(report["workflows"]):
        assert workflow["actual"]["slowdown"] >= workflow["planned"]["slowdown"] * 0.99
        planned = [task for task in plan["tasks"] if task["workflow"] == index]
        for task, result in zip(planned, bag.results(workflow["name"]), strict=True):
            assert (result["task"], machine_of(result)) == (task["id"], task["vm"])
            assert result["ended"] - result["started"] >= (task["end_ms"] - task["start_ms"]) * scale / 1000 - 0.002
    for vm in report["vms"]:
        assert vm["actual"]["rented_ms"] >= vm["planned"]["rented_ms"]


def test_real_tasks_run_and_a_second_run_rents_nothing_for_what_is_up_to_date(bag):
    bag.write("flow.yaml", "steps: {a: {run: echo hi > a.txt, outputs: a.txt, runtime: 1h}}")
    bag("plan", "flow.yaml", "--out", "p.json")
    report, stderr = run_plan(bag)
    assert lines_of(bag / "a.txt") == ["hi"] and report["actual"]["money"] > 0
    assert "There is no budget" in stderr
    report, stderr = run_plan(bag)
    assert report["actual"]["money"] == 0 and "1 task kept" in stderr


def test_a_ready_task_waits_for_one_that_is_planned_before_it(bag):
    write_plan(bag, {"last": ("echo last >> order", 0, 90_000, 99_000),
                     "middle": ("echo middle >> order", 0, 60_000, 90_000, "first"),
                     "first": ("sleep 0.5; echo first >> order", 1, 0, 60_000)}, rented=(0, 0))
    run_plan(bag)
    assert lines_of(bag / "order") == ["first", "middle", "last"]
    assert places(bag) == {"first": 1, "middle": 0, "last": 0}


def test_failed_blocked_retried_added_and_instant_tasks_hold_nothing_up(bag):
    write_plan(bag, {"child": ("true", 0, 0, 0, "instant"),
                     "instant": ("true", 0, 0, 0),
                     "bad": ("false", 0, 0, 1000),
                     "blocked": ("true", 1, HOUR, HOUR, "bad"),
                     "flaky": ("test -e tried || { touch tried; false; }", 0, 1000, 2000),
                     "adder": (f"{TASKBAG} add -- touch added", 0, 2000, 3000),
                     "last": ("test -e added", 0, 3000, 4000, "adder", "flaky")}, rented=(0, HOUR))
    report, _ = run_plan(bag, "--retries", 1, status=1)
    not_ok = {result["task"]: result["state"] for result in bag.results("flow") if result["state"] != "ok"}
    assert not_ok == {"bad": "failed", "blocked": "blocked"}
    assert report["vms"][1]["actual"] is None
    assert all(vm["given_up"] is None for vm in report["vms"])
    bag("retry", "flow", status=1)  # It is an ordinary job by now.


def test_a_machine_is_released_after_its_last_task_and_takes_no_other_job(bag):
    bag.server()
    write_plan(bag, {"short": (await_file("one"), 0, 0, HOUR), "long": (await_file("two"), 1, 0, HOUR)},
               rented=(0, 0), cores=2)
    run = bag.start("run", "--plan", "p.json")
    until(lambda: len(machines(bag)) == 2)
    bag("submit", "--name", "other", "--", "true")
    bag.write("one", "")
    until(lambda: list(machines(bag)) == [1])
    bag.write("two", "")
    assert run.wait() == 0
    assert bag.results("other")[0]["state"] == "waiting"


def test_the_plan_goes_on_in_its_order_after_the_server_restarts(bag):
    server = bag.server()
    write_plan(bag, {"c": ("echo c >> order", 0, 2 * HOUR, 3 * HOUR), "b": ("echo b >> order", 0, HOUR, 2 * HOUR),
                     "a": (f"echo a >> order; {await_file('go')}", 0, 0, HOUR)})
    run = bag.start("run", "--plan", "p.json")
    until(lambda: lines_of(bag / "order"))
    server.kill()
    bag.server()
    bag.write("go", "")
    assert run.wait() == 0
    assert lines_of(bag / "order") == ["a", "b", "c"]


@pytest.mark.parametrize("rented, heir", [((0, 0), 1), ((0, HOUR), 2)])
def test_the_tasks_of_a_machine_that_dies_go_to_another_or_to_a_replacement(bag, rented, heir):
    write_plan(bag, {"a": ("test -e began || { touch began; sleep 60; }", 0, 0, HOUR),
                     "b": ("false", 0, HOUR, HOUR, "a"),
                     "c": ("true", 1, HOUR, 2 * HOUR, "b")}, rented=rented)
    run = bag.start("run", "--plan", "p.json")
    until((bag / "began").exists)
    os.kill(machines(bag)[0], signal.SIGKILL)
    assert run.wait() == 1
    assert "Machine 0 (box) is lost. Ordinary dispatch takes its 2 tasks." in run.stderr
    assert places(bag) == {"a": heir, "b": heir}


def test_the_tasks_of_a_machine_that_falls_far_behind_go_to_another(bag):
    write_plan(bag, {"slow": (await_file("done"), 0, 0, 100), "next": ("touch done", 0, 100, 200),
                     "end": ("true", 1, 5000, 5100, "slow")}, rented=(0, 0))
    _, stderr = run_plan(bag)
    assert re.search(r"Machine 0 \(box\) is more than 5\S* behind the plan", stderr)
    assert places(bag)["next"] == 1


def test_two_commands_rent_machines_and_one_that_fails_to_start_costs_nothing(bag):
    listening_server(bag)
    write_plan(bag, {"a": ("true", 0, 0, HOUR), "b": ("true", 1, HOUR, HOUR, "a")}, rented=(0, 0), quantum=HOUR)
    start = f"case $TASKBAG_LABEL in *-0) echo sold out >&2; exit 1;; esac; {START}"
    report, stderr = run_plan(bag, "--start", start, "--stop", STOP)
    assert re.search(r"Machine 0 \(box\) did not start: .*sold out", stderr)
    assert places(bag) == {"a": 1, "b": 1}
    assert report["actual"]["money"] == 1
    assert sorted(label[-1] for label in lines_of(bag / "stopped")) == ["0", "1"]


def test_it_gives_up_when_no_machine_starts(bag):
    listening_server(bag)
    write_plan(bag, {"a": ("true", 0, 0, HOUR)})
    report, stderr = run_plan(bag, "--start", "false", "--stop", "true", status=1)
    assert report["stopped"] == "3 replacements in a row have failed" and "Go on with: " in stderr


def test_it_stops_within_the_budget_and_goes_on_when_told_to(bag):
    write_plan(bag, {"a": ("echo a >> ran", 0, 0, 100), "b": (await_file("go"), 0, 100, 5000, "a")},
               quantum=5000, budget=1.5)
    report, stderr = run_plan(bag, status=1)
    assert report["actual"]["money"] <= 1.5
    assert "cannot be finished within the budget of 1.500" in stderr and "--resume" in stderr
    bag.write("go", "")
    report, stderr = run_plan(bag, "--resume", status=1)
    assert report["actual"]["money"] == 0 and "Earlier runs have spent 1.000 of the budget" in stderr
    report, _ = run_plan(bag, "--resume", "--overspend")
    assert report["budget"] is None
    assert lines_of(bag / "ran") == ["a"]


def test_a_plan_past_the_budget_rents_nothing(bag):
    write_plan(bag, {"a": ("touch ran", 0, 0, 3000)})
    assert "nothing was rented" in bag("run", "--plan", "p.json", "--budget", 2, status=1).stderr
    assert not (bag / "ran").exists()


def test_ctrl_c_lets_tasks_finish_and_releases_the_machines(bag):
    write_plan(bag, {"a": (f"touch began; {await_file('go')}", 0, 0, HOUR), "b": ("true", 0, HOUR, HOUR)})
    run = bag.start("run", "--plan", "p.json")
    until((bag / "began").exists)
    run.interrupt()
    until(lambda: bag.results("flow")[1]["state"] == "cancelled")
    bag.write("go", "")
    assert run.wait() == 130
    assert bag.results("flow")[0]["state"] == "ok"


def test_a_hangup_stops_a_machine_even_while_its_start_runs(bag):
    listening_server(bag)
    write_plan(bag, {"a": ("touch began; sleep 600", 0, 0, HOUR)})
    start = f"{START}; echo $PPID > run.pid; {await_file('stopped')}"
    run = bag.start("run", "--plan", "p.json", "--start", start, "--stop", STOP,
                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    until(lambda: (bag / "began").exists() and lines_of(bag / "run.pid"))
    os.kill(int(lines_of(bag / "run.pid")[0]), signal.SIGHUP)
    assert run.wait() == 130
    assert set(lines_of(bag / "stopped")) == set(lines_of(bag / "started"))


def test_after_kill_9_the_workers_leave_and_release_stops_their_machines(bag):
    listening_server(bag)
    write_plan(bag, {"a": (f"touch began; {await_file('go')}", 0, 0, HOUR), "b": ("true", 0, HOUR, HOUR)})
    run = bag.start("run", "--plan", "p.json", "--start", START, "--stop", STOP)
    until((bag / "began").exists)
    bag("run", "--release", "--stop", STOP)
    assert not lines_of(bag / "stopped")  # Its run is alive.
    run.kill()
    until(lambda: bag.results("flow")[1]["state"] == "cancelled")
    bag.write("go", "")
    until(lambda: not machines(bag))
    assert f"--release --stop '{STOP}'" in bag("run", "--release", status=1).stderr
    bag("run", "--release", "--stop", STOP)
    bag("run", "--release")
    assert lines_of(bag / "stopped") == lines_of(bag / "started")


@pytest.mark.parametrize("runs_again", [False, True])
def test_after_kill_9_with_no_server_local_workers_are_stopped_or_leave(bag, runs_again):
    write_plan(bag, {"a": ("test -e began || { touch began; sleep 600; }", 0, 0, HOUR)})
    run = bag.start("run", "--plan", "p.json")
    until((bag / "began").exists)
    worker = machines(bag)[0]
    run.kill()
    if runs_again:
        assert "which an earlier plan had left" in run_plan(bag)[1]
    until(lambda: not is_alive(worker))


def test_a_webhook_is_left_to_an_ordinary_worker(bag):
    write_plan(bag, {"a": ("true", 0, 0, HOUR)})
    _, stderr = run_plan(bag, "--webhook", f"http://127.0.0.1:{free_ports(1)[0]}/")
    assert "its webhook has yet to be delivered. Send it with: taskbag retry" in stderr
    assert "Waiting up to" not in stderr


def test_a_machine_that_cannot_be_stopped_is_named(bag):
    listening_server(bag)
    write_plan(bag, {"a": ("true", 0, 0, HOUR)})
    _, stderr = run_plan(bag, "--start", START, "--stop", "echo denied >&2; false", status=1)
    assert re.search(r"could not be stopped.*denied", stderr) and "--release" in stderr


def test_a_plan_runs_on_machines_with_no_shared_disk(bag):
    listening_server(bag)
    write_plan(bag, {"a": ("", 0, 0, HOUR), "b": ("", 1, HOUR, 2 * HOUR, "a")}, rented=(0, 0))
    bag.write("flow.yaml", json.dumps({"steps": {"a": {"run": "pwd > mid", "outputs": "mid"},
                                                 "b": {"run": "cp mid out", "inputs": "mid", "outputs": "out"}}}))
    start = START.replace("$TASKBAG_WORKER", f"$TASKBAG_WORKER --sandbox {bag.cwd.parent}/$TASKBAG_LABEL")
    run_plan(bag, "--start", start, "--stop", STOP)
    assert places(bag) == {"a": 0, "b": 1} and lines_of(bag / "started")[0] in lines_of(bag / "out")[0]


def test_a_margin_keeps_each_rental_clear_of_its_next_quantum(bag):
    bag.write("machines.yaml", "machines: [{name: hourly, price: 1, quantum: 1h}]")
    bag.write("flow.yaml", "{params: {i: 1..4}, steps: {a: {for_each: i, run: 'true', runtime: 30m}}}")
    options = ["flow.yaml", "--machines", "machines.yaml", "--out", "p.json"]
    assert min(plan["money"] for plan in bag.json("plan", *options, "--margin", "0s")["plans"]) == 2
    for plan in bag.json("plan", *options)["plans"]:
        assert all(vm["released_ms"] - vm["rented_ms"] + 60_000 <= vm["money"] * HOUR for vm in plan["vms"])
    assert "--margin" not in bag("run", "--plan", "p.json", "--dry-run").stderr
    write_plan(bag, {"a": ("true", 0, 0, HOUR)}, quantum=HOUR)
    assert "--margin" in bag("run", "--plan", "p.json", "--dry-run").stderr


@pytest.mark.parametrize("old, new, message", [
    ("  a:", "  c:", 'the task "a" is gone'),
    ("echo b", "echo c", "a command"),
    ("runtime: 2m", "runtime: 3m", "a runtime"),
    ("steps:", "steps:\n  new: {run: 'true'}", 'the task "new" is new'),
])
def test_a_changed_workflow_is_refused_by_name(bag, old, new, message):
    text = "steps:\n  a: {run: echo a, runtime: 1m}\n  b: {run: echo b, runtime: 2m}\n"
    bag.write("flow.yaml", text)
    bag("plan", "flow.yaml", "--out", "p.json")
    bag.write("flow.yaml", text.replace(old, new))
    stderr = bag("run", "--plan", "p.json", status=2).stderr
    assert "flow.yaml has changed since p.json was made" in stderr and message in stderr


@pytest.mark.parametrize("old, new, options, message", [
    ('"version": 1', '"version": 2', [], "of version 2"),
    ('"version": 1', '"quantum": "perSec"', [], "--paper"),
    ('"vm": 0', '"vm": 7', [], "not a valid plan file"),
    ('"quantum_ms": 1000', '"quantum_ms": 0', [], "not a valid plan file"),
    ("{", "[", [], "not a valid plan file"),
    ("flow.yaml", "gone.yaml", [], "gone.yaml"),
    ("", "", ["--pick", 2], "Pick one from 1 to 1"),
    ("", "", ["--replay", 0], "--replay must be"),
    ("", "", ["--slots", 2], "does not go with --plan"),
    ("", "", ["--start", "true"], "--stop"),
])
def test_bad_input_is_refused_before_anything_is_rented(bag, old, new, options, message):
    write_plan(bag, {"a": ("true", 0, 0, 1000)})
    bag.write("p.json", (bag / "p.json").read_text().replace(old, new))
    assert message in bag("run", "--plan", "p.json", *options, status=2).stderr
    assert not bag.directory.exists()
