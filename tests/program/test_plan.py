import itertools
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from browser import FLAGS
from harness import PATIENCE, ROOT, shared

EXAMPLE = sorted((ROOT / "examples/ensemble").glob("*.yaml"))
QUICK = "--effort", "0.05"
ONE_TYPE = "machines: [{name: plain, price: 3600}]"


def paper(bag, words, *options, status=0):
    return bag("plan", "--paper", "--dax-dir", shared("planner/dax"), *QUICK, *options, *words.split(), status=status)


def checked_plans(bag, words):
    """The plans for the paper's arguments, once the independent checker has accepted them."""
    paper(bag, words, "--out", "plans.json")
    checker = [sys.executable, shared("planner/check_plans.py"), bag / "plans.json", "--dax-dir", shared("planner/dax")]
    report = subprocess.run(checker, capture_output=True, text=True)
    assert report.returncode == 0, report.stdout + report.stderr
    return json.loads((bag / "plans.json").read_text())["plans"]


def plan(bag, *args, machines=ONE_TYPE, **options):
    return bag("plan", *QUICK, "--machines", bag.write("machines.yaml", machines), *args, **options)


def durations(done):
    return {task["id"]: task["end_ms"] - task["start_ms"] for task in json.loads(done.stdout)["plans"][0]["tasks"]}


def rendered(bag, page):
    """The page's document as Chromium understands it."""
    flags = [*FLAGS, f"--user-data-dir={bag / 'profile'}", "--dump-dom"]
    return subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, text=True, check=True,
                          timeout=PATIENCE).stdout


@pytest.mark.parametrize("words", [
    "dagMerge true 2 perSec 10 0 13500 60000 Example 10 Example 10",
    "perDag false 2 perHour 5 0 0 0 GENOME 50 SIPHT 50",
    "whatever true 3 perHour 4 0 0 0 CYBERSHAKE 50 MONTAGE 50 LIGO 50",
    "default true 1 perSec 10 0 0 0 MONTAGE 50",
])
def test_plans_in_the_papers_setting_are_valid(bag, words):
    assert 1 < len(checked_plans(bag, words)) <= int(words.split()[4])


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_the_papers_constrained_modes_return_one_plan_within_the_limits(bag, mode):
    [only] = checked_plans(bag, f"dagMerge true 2 perSec 10 {mode} 2000 100000 MONTAGE 50 LIGO 50")
    assert only["money"] <= 2000 and only["makespan_ms"] <= 100000


@pytest.mark.parametrize("words, complaint", [
    ("dagMerge true 2 perSec 10 0 0 0 Example 10 Absent 10", "Absent.n.10.0.dax"),
    ("dagMerge true 2 perSec 10 0 0 0 Example 10", "COUNT is 2"),
    ("dagMerge true 1 perDay 10 0 0 0 Example 10", "QUANTUM cannot be"),
    ("dagMerge true 1 perSec 10 4 0 0 Example 10", "MODE"),
    ("dagMerge true", "--paper takes RANK"),
])
def test_wrong_arguments_for_the_paper_are_refused(bag, words, complaint):
    assert complaint in paper(bag, words, status=2).stderr


def test_the_example_gives_plans_and_makes_no_bag(bag):
    text = bag("plan", *EXAMPLE).stdout
    assert all(word in text for word in ["fastest", "cheapest", "fairest", "SLOWDOWN", "digits", "primes", "walks"])
    assert list(bag.cwd.iterdir()) == []


def test_the_example_runs(bag):
    shutil.copytree(ROOT / "examples/ensemble", bag / "ensemble", ignore=shutil.ignore_patterns("out"))
    bag("run", *(bag / "ensemble").glob("*.yaml"))
    assert (bag / "ensemble/out/primes/total.txt").read_text() == "1379 primes\n"


def test_the_printed_machines_are_the_built_in_ones(bag):
    shown = bag("plan", "--show-machines").stdout
    assert plan(bag, *EXAMPLE, "--json", machines=shown).stdout == bag("plan", *QUICK, *EXAMPLE, "--json").stdout


def test_plans_do_not_depend_on_the_number_of_cores(bag):
    on_all = bag("plan", *QUICK, *EXAMPLE, "--json").stdout
    bag.prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    assert bag("plan", *QUICK, *EXAMPLE, "--json").stdout == on_all


def test_the_plan_file_accounts_for_speed_boot_and_quanta(bag):
    flow = bag.write("one.yaml", "steps: {only: {run: 'true', runtime: 100s, cores: 2}}")
    machines = '{"machines": [{"name": "m", "cores": 2, "speed": 2, "price": 60, "quantum": "1m", "boot": "20s"}]}'
    done = plan(bag, "one.yaml", "--json", "--out", "plans.json", machines=machines)
    assert done.stdout == (bag / "plans.json").read_text()
    document = json.loads(done.stdout)
    assert len(document["workflows"][0].pop("fingerprint")) == 16
    assert document["workflows"] == [{"name": "one", "path": str(flow), "directory": str(bag.cwd)}]
    assert document["machines"][0]["price_per_hour"] == 60
    assert document["plans"] == [{
        "makespan_ms": 70000, "money": 2, "unfairness": 0, "workflows": [{"finish_ms": 70000, "slowdown": 1}],
        "vms": [{"id": 0, "type": "m", "rented_ms": 0, "released_ms": 70000, "money": 2}],
        "tasks": [{"workflow": 0, "id": "only", "vm": 0, "core": 0, "cores": 2, "start_ms": 20000, "end_ms": 70000}],
    }]


@pytest.mark.parametrize("cores, available", [(4, 1), (2, 2)])
def test_no_plan_buys_fairness_with_delay_alone(bag, cores, available):
    machines = f"machines: [{{name: ours, cores: {cores}, price: 0, available: {available}}}]"
    plans = json.loads(plan(bag, *EXAMPLE, "--json", machines=machines).stdout)["plans"]
    finishes = [[workflow["finish_ms"] for workflow in each["workflows"]] for each in plans]
    assert len(finishes) > 1
    for one, other in itertools.permutations(finishes, 2):
        assert any(a < b for a, b in zip(one, other))


def test_no_task_waits_while_a_core_of_its_machine_has_nothing_left_to_do(bag):
    machines = "machines: [{name: ours, cores: 4, price: 0, available: 1}]"
    for each in json.loads(plan(bag, *EXAMPLE, "--json", machines=machines).stdout)["plans"]:
        ends = [max(task["end_ms"] for task in each["tasks"] if task["core"] == core) for core in range(4)]
        ready_at_once = [task for task in each["tasks"] if task["id"].startswith(("sieve", "walk"))]
        assert max(task["start_ms"] for task in ready_at_once) <= min(ends)


def test_a_repeated_workflow_is_named_as_run_would(bag):
    document = json.loads(plan(bag, EXAMPLE[0], EXAMPLE[0], "--json").stdout)
    assert [workflow["name"] for workflow in document["workflows"]] == ["digits", "digits-2"]


def test_when_no_plan_fits_the_nearest_are_named(bag):
    bag.write("one.yaml", "steps: {only: {run: 'true', runtime: 10s}}")
    machines = "machines: [{name: slow, price: 3600}, {name: quick, speed: 2, price: 14400}]"
    done = plan(bag, "one.yaml", "--deadline", "5s", "--budget", "10", "--json", "--html", "page.html",
                machines=machines, status=1)
    assert "cheapest within the deadline takes 5s and costs 20.00" in done.stderr
    assert "fastest within the budget takes 10s and costs 10.00" in done.stderr
    document = json.loads(done.stdout)
    assert document["plans"] == []
    assert (document["cheapest_within_deadline"]["money"], document["fastest_within_budget"]["money"]) == (20, 10)
    assert "No plan was found" in (bag / "page.html").read_text()


def test_missing_runtimes_are_listed_by_step(bag):
    bag.write("flow.yaml", "params: {n: 1..3}\nsteps:\n  fan: {run: 'true', for_each: n}\n"
                           "  known: {run: 'true', runtime: 1s}\n  last: {run: 'true'}\n")
    complaint = plan(bag, "flow.yaml", status=2).stderr
    assert '"fan" (line 3, 3 tasks), "last" (line 5, 1 task)' in complaint and "known" not in complaint
    assert not bag.directory.exists()


def test_runtimes_come_from_the_newest_real_run_of_each_task(any_bag):
    def write(values, directory="."):
        steps = "{nap: {for_each: n, run: 'sleep 0.0{n}'}, stated: {run: 'true', runtime: 7s}}"
        return any_bag.write(f"{directory}/flow.yaml", f"params: {{n: {values}}}\nsteps: {steps}")

    def measure(values):
        any_bag("run", write(values))
        return {row["task"]: (row["ended"] - row["started"]) * 1000 for row in any_bag.results("flow")}

    measured = measure([1, 5]) | measure([5])
    any_bag("run", write([1, 5]), "--replay", "0")
    any_bag("run", write([9], "elsewhere"))
    done = plan(any_bag, write([1, 5, 9]), "--json")
    assert "measured runtimes for 3 tasks" in done.stderr
    mean = (measured["nap[n=1]"] + measured["nap[n=5]"]) / 2
    assert durations(done) == pytest.approx(measured | {"nap[n=9]": mean, "stated": 7000}, abs=0.51)


@pytest.mark.parametrize("machines, complaint", [
    ("", 'no list under "machines:"'),
    ("machine: []", 'Did you mean "machines"?'),
    ("machines:\n- name: a\n  price: 1\n  sped: 2", 'line 4: a machine has no key "sped". Did you mean "speed"?'),
    ("machines:\n- name: a\n  price: 0,5", "with a point for decimals"),
    ("machines: [{name: a, price: 0,5}]", "Write a point for decimals"),
    ("machines: [{name: a}]", 'no "price:"'),
    ("machines: [{name: a, price: -1}]", "cannot be a price"),
    ("machines: [{name: a, price: nan}]", "cannot be a price"),
    ("machines: [{name: a, price: 1, speed: 0}]", "cannot be a speed"),
    ("machines: [{name: a, price: 1, cores: 1025}]", "from 1 to 1024"),
    ("machines: [{name: a, price: 1, quantum: 0s}]", "from 1ms"),
    ("machines: [{name: a, price: 1, memory: 16}]", "Write a unit"),
    ("machines: [{name: a, price: 1, bandwidth: 10Gb/s}]", "could mean bits"),
    ("machines: [{name: a, price: 1, available: 0}]", "Make one available"),
    ("machines: [{name: a, price: 1}, {name: a, price: 2}]", "is repeated"),
    pytest.param("machines:\n" + "".join(f"- {{name: m{n}, price: 1}}\n" for n in range(65)), "more than 64", id="65"),
])
def test_a_bad_machines_file_is_refused_with_its_line(bag, machines, complaint):
    stderr = plan(bag, *EXAMPLE, machines=machines, status=2).stderr
    assert "machines.yaml, line " in stderr and complaint in stderr


@pytest.mark.parametrize("outputs, complaint", [
    ("--out ./flow.yaml", "would overwrite"),
    ("--html link", "would overwrite"),
    ("--out machines.yaml", "would overwrite"),
    ("--out same --html ./same", "would overwrite"),
    ("--out fine.json --html absent/page.html", "cannot write"),
    ("--out .", "name of a file"),
])
def test_a_bad_output_is_refused_before_anything_is_written(bag, outputs, complaint):
    flow = bag.write("flow.yaml", EXAMPLE[0].read_text())
    (bag / "link").symlink_to(flow)
    assert complaint in plan(bag, "flow.yaml", *outputs.split(), status=2).stderr
    assert flow.read_text() == EXAMPLE[0].read_text()
    assert {path.name for path in bag.cwd.iterdir()} == {"flow.yaml", "link", "machines.yaml"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_shows_every_plan_and_keeps_names_as_text(bag):
    name = "</title></svg><script>document.write(6*7+'!')</script><b>&amp;"
    flow = bag.write("<u>.yaml", json.dumps({
        "params": {"n": [name, "plain"]}, "steps": {"step": {"for_each": "n", "run": "true", "runtime": "1m"}}}))
    machines = 'machines: [{name: "<em>", price: 1, boot: 5s}, {name: quick, price: 9, speed: 2}]'
    plans = json.loads(plan(bag, flow, "--json", "--html", "page.html", machines=machines).stdout)["plans"]
    dom = rendered(bag, bag / "page.html")
    assert dom.count('<svg class="gantt"') == dom.count('<circle class="ring"') == len(plans) > 1
    assert "&lt;script&gt;document.write(6*7+'!')&lt;/script&gt;&lt;b&gt;&amp;amp;" in dom
    assert not re.search(r"<(script|b|u|em)>|42!|src=|href=\"[^#]", dom)


def test_ten_large_workflows_on_machines_of_many_cores_are_planned(bag):
    files = [shared(f"workflows/dax2/{name}.xml") for name in ("Montage_1000", "Epigenomics_997")] * 5
    assert {len(plan["tasks"]) for plan in bag.json("plan", *files)["plans"]} == {9985}
