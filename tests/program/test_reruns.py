"""Workflows run only what is out of date, and trust no file that an ok attempt did not write."""
import json
import os
import shutil
import signal

import pytest
from harness import await_file, lines_of, until


class Flow:
    """Two branches and a join. Each step notes its start."""

    def __init__(self, bag):
        self.bag = bag
        bag.write("a.txt", "a\n")
        bag.write("b.txt", "b\n")
        bag.script("tool", 'cat "$1"')
        bag.write("last.sh", "cat a1 b1")
        self.steps = {}
        self.step("a", "./tool a.txt > a1", "a.txt", "a1")
        self.step("b", "cat b.txt > b1", "b.txt", "b1")
        self.step("join", "sh last.sh > all", ["a1", "b1"], "all")

    def step(self, name, run, inputs=(), outputs=(), **more):
        self.steps[name] = {"run": f"echo $TASKBAG_TASK >> started; {run}", "inputs": inputs, "outputs": outputs} | more

    def save(self):
        self.bag.write("started", "")
        return self.bag.write("flow.yaml", json.dumps({"steps": self.steps}))

    def run(self, *options, **more):
        self.done = self.bag("run", self.save(), *options, **more)
        return sorted(lines_of(self.bag / "started"))

    def reasons(self):
        job = self.bag.json("run", "--dry-run", self.save())["jobs"][0]
        return {task["task"]: task["why"] for task in job["tasks"]}

    def causes(self):
        return {row["task"]: row["cause"] for row in self.bag.results("flow") if row["cause"]}


@pytest.fixture
def flow(any_bag):
    flow = Flow(any_bag)
    assert flow.run() == ["a", "b", "join"]
    return flow


def test_nothing_runs_after_a_touch_or_under_another_name(flow):
    for name in "a.txt", "a1", "tool", "all":
        os.utime(flow.bag / name)
    assert flow.run() == flow.run("--name", "other") == flow.run() == []
    assert flow.run("--force") == ["a", "b", "join"]


@pytest.mark.parametrize("file, step, reason", [
    ("b.txt", "b", "input changed: b.txt"), ("tool", "a", "program changed: tool"),
    ("last.sh", "join", "input changed: last.sh"), ("a1", "a", "output changed: a1")])
def test_an_edit_runs_the_affected_steps_and_says_why(flow, file, step, reason):
    with (flow.bag / file).open("a") as edited:
        edited.write("\n# more\n")
    assert flow.reasons()[step] == reason
    assert flow.run() == sorted({step, "join"})
    assert f"{step}: {reason}" in flow.done.stderr
    assert reason in flow.bag("why", "flow", step).stdout
    assert flow.run() == []


def test_a_new_command_step_variable_or_missing_output_counts(flow):
    flow.step("b", "sort b.txt > b1", "b.txt", "b1")
    assert flow.reasons() == {"b": "command changed", "join": "depends on: b"}
    assert flow.run() == ["b", "join"]
    flow.steps = {"new": {}} | flow.steps
    flow.step("new", "cp a1 n", "a1", "n")
    assert flow.run() == ["new"]
    (flow.bag / "all").unlink()
    assert flow.reasons() == {"join": "output missing: all"}
    assert len(flow.run("--env", "SEED=1")) == 4


def test_a_large_file_is_judged_by_its_contents_whatever_its_times(flow):
    large = flow.bag.write("b.txt", "b" * 2_000_000)
    assert flow.run() == ["b", "join"]
    assert flow.run() == []
    times = large.stat()
    large.write_text("b" * 1_999_999 + "c")
    os.utime(large, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert flow.run() == ["b", "join"]


def test_a_step_without_outputs_runs_unless_resumed(flow):
    flow.step("show", "cat all", "all")
    assert flow.run() == flow.run() == ["show"]
    assert flow.run("--resume") == []


def test_results_outlast_a_failed_run(flow):
    flow.step("b", "exit 1", "b.txt", "b1")
    assert flow.run(status=1) == ["b"]
    flow.step("b", "cat b.txt > b1", "b.txt", "b1")
    assert flow.run() == []


def test_a_step_runs_if_its_parent_ran_in_a_job_that_was_cancelled(flow):
    flow.bag.write("go", "")
    flow.step("gate", flow.bag.script("gate", f"{await_file('go')}; touch g"), outputs="g", after="b")
    flow.run()
    (flow.bag / "go").unlink()
    flow.bag.write("b.txt", "new")
    run = flow.bag.start("run", flow.save())
    until(lambda: "gate" in lines_of(flow.bag / "started"))
    flow.bag("cancel", "flow")
    run.wait()
    assert flow.reasons()["gate"] == "depends on: b"


def test_a_job_from_another_directory_is_not_trusted(flow):
    for name in "a.txt", "b.txt", "tool", "last.sh", "a1", "b1", "all", "flow.yaml":
        flow.bag.write(f"copy/{name}", (flow.bag / name).read_text()).chmod(0o755)
    assert flow.bag.json("run", "copy/flow.yaml", "--resume")["jobs"][0]["kept"] == 0


def test_directories_and_patterns_count_by_their_contents(flow):
    flow.bag.write("in/deep/x", "1")
    flow.bag.write("1.csv", "1")
    flow.step("copy", "mkdir -p out; cp -r in/. out", "in", "out")
    flow.step("glob", "cat *.csv > g", outputs="g")
    assert flow.run() == ["copy", "glob"]
    os.utime(flow.bag / "in/deep/x")
    assert flow.run() == []
    for name, step in ("in/deep/x", "copy"), ("in/y", "copy"), ("out/deep/x", "copy"), ("2.csv", "glob"):
        flow.bag.write(name, name)
        assert flow.run() == [step]


def test_a_stale_output_is_neither_trusted_nor_removed(flow):
    flow.step("b", "true", "b.txt", "b1")
    assert flow.run(status=1) == ["b"]
    assert flow.causes()["b"].startswith("output not written: b1")
    assert (flow.bag / "b1").read_text() == "b\n"


def test_the_output_of_a_failed_attempt_is_not_trusted(flow):
    flow.step("b", "[ $TASKBAG_ATTEMPT = 2 ] || { echo half > b1; exit 1; }", "b.txt", "b1", retries=1)
    assert flow.run(status=1) == ["b", "b"]


def test_a_program_on_path_counts_however_the_step_starts_it(bag):
    scripts = [
        "timeout 60 helper", "nice -n 5 helper", "echo x | xargs -n 1 helper", "true | \\\n  helper",
        "sh -c 'helper | cat'", "cat <<END\nit's\nEND\nhelper", '"$PWD/bin/helper"', "cat bin/[gh]elper",
        'export PATH="$PWD/own:$PATH"; private', "PATH=$(pwd)/own private"]
    flow = Flow(bag)
    flow.steps = {}
    for n, script in enumerate(scripts):
        flow.step(f"s{n}", f"{script} > o{n}", outputs=f"o{n}")
    env = {"PATH": f"{bag / 'bin'}:{os.environ['PATH']}"}
    for version in 1, 2:
        for name in "bin/helper", "own/private":
            bag.script(name, f"echo {version}")
        assert flow.run(env=env) == sorted(flow.steps)
        assert flow.run(env=env) == []


def test_what_a_script_runs_counts_however_deep_it_is(bag):
    scripts = ["tools/leaf", '"$(dirname "$0")/leaf"', '"${0%/*}/leaf"', "timeout 60 tools/leaf", ". tools/leaf",
               'cd "$(dirname "$0")"; ./leaf', "sh -e tools/leaf", "tools/call0", "tools/circle"]
    bag.script("tools/circle", "true || tools/circle; tools/leaf")
    flow = Flow(bag)
    flow.steps = {}
    for n, script in enumerate(scripts):
        bag.script(f"tools/call{n}", f"{script}; echo ran | tee -a log")
        flow.step(f"s{n}", f"tools/call{n} > o{n}", outputs=f"o{n}")
    for version in 1, 2:
        bag.script("tools/leaf", f"echo {version}")
        assert flow.run() == sorted(flow.steps)
        assert flow.run() == []


def test_an_inherited_variable_counts_if_a_script_mentions_it(bag):
    flow = Flow(bag)
    flow.step("b", 'echo "$SEED $TMPDIR" > b1', outputs="b1")
    flow.run(env={"SEED": "1"})
    assert flow.run(env={"SEED": "1", "TMPDIR": "/var/tmp", "UNUSED": "1"}) == []
    assert flow.run(env={"SEED": "2"}) == ["b", "join"]
    assert "b: environment changed" in flow.done.stderr


def run_steps(bag, steps, *options):
    """Returns how many were kept."""
    return bag.json("run", bag.write("flow.yaml", json.dumps({"steps": steps})), *options)["jobs"][0]["kept"]


def test_a_directory_from_mkdir_is_a_place_for_other_steps(bag):
    steps = {"setup": {"run": "mkdir -p logs/", "outputs": "logs"},
             "work": {"run": "echo $$ > logs/x; echo done > out", "outputs": "out", "after": "setup"}}
    assert [run_steps(bag, steps), run_steps(bag, steps, "--force"), run_steps(bag, steps)] == [0, 0, 2]
    shutil.rmtree(bag / "logs")
    assert run_steps(bag, steps) == 0
    steps["setup"]["run"] += "; true"
    assert "output not written" in bag("run", bag.write("flow.yaml", json.dumps({"steps": steps})), status=1).stderr


@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
def test_rsync_may_find_its_output_right(bag):
    bag.write("in/x", "1")
    steps = {"copy": {"run": "rsync -a in/ out/", "inputs": "in", "outputs": "out"}}
    assert [run_steps(bag, steps), run_steps(bag, steps, "--force"), run_steps(bag, steps)] == [0, 0, 1]


def test_copies_that_keep_their_times_are_writes(flow):
    flow.step("b", "cp -p b.txt b1", "b.txt", "b1")
    flow.step("moved", "cp -p b.txt spare; mv spare m", outputs="m")
    flow.step("unpacked", "mkdir -p t; tar c b.txt | tar x -C t", outputs="t/b.txt")
    flow.step("linked", "ln -sf b.txt l", outputs="l")
    flow.run()
    assert flow.run("--force") == sorted(flow.steps)


def test_steps_may_build_inside_a_directory_that_another_made(bag):
    run_steps(bag, {
        "unpack": {"run": "mkdir -p src; echo code > src/main", "outputs": "src"},
        "configure": {"run": "cp src/main src/config", "inputs": "src", "outputs": "src/config"},
        "build": {"run": "cat src/* > program", "inputs": ["src", "src/config"], "outputs": "program"}})
    assert lines_of(bag / "program") == ["code", "code"]


def write_dax(bag, *jobs):
    """A chain of scripts, each with its way of using the file f."""
    text = '<adag version="3.6"><executable name="sh"><pfn url="file:///bin/sh" site="local"/></executable>'
    for n, (script, link) in enumerate(jobs):
        text += f'<job id="J{n}" name="sh"><argument>-c "{script}"</argument><uses name="f" link="{link}"/></job>'
    text += "".join(f'<child ref="J{n}"><parent ref="J{n - 1}"/></child>' for n in range(1, len(jobs)))
    bag.write("flow.dax", text + "</adag>")


@pytest.mark.parametrize("script, lines", [("echo 1 >> f", ["0", "1"]), ("true", ["0"])])
def test_a_file_that_is_updated_in_place_is_updated_once(any_bag, script, lines):
    any_bag.write("f", "0\n")
    write_dax(any_bag, (script, "inout"))
    assert [any_bag.json("run", "flow.dax")["jobs"][0]["kept"] for _ in range(2)] == [0, 1]
    assert lines_of(any_bag / "f") == lines


def test_the_writers_of_one_file_run_together(any_bag):
    write_dax(any_bag, ("cat seed > f", "output"), ("echo b >> f", "inout"))
    any_bag.write("seed", "a\n")
    assert [any_bag.json("run", "flow.dax")["jobs"][0]["kept"] for _ in range(2)] == [0, 2]
    any_bag.write("f", "spoiled")
    assert any_bag.json("run", "flow.dax")["jobs"][0]["kept"] == 0
    assert lines_of(any_bag / "f") == ["a", "b"]


@pytest.mark.parametrize("sequel", [["retry", "flow"], ["run", "flow.yaml"]])
def test_a_zombie_cannot_feed_a_dependant(bag, sequel):
    flow = Flow(bag)
    flow.step("b", f"[ -e again ] || {{ touch again; {await_file('wake')}; echo zombie > b1; exit; }}; echo b > b1",
              outputs="b1")
    flow.step("a", f"{await_file('go')}; echo a > a1", outputs="a1", after="b")
    bag.server("--lease", "2s")
    silent = bag.worker("silent")
    bag("submit", flow.save())
    until(lambda: (bag / "again").exists())
    until(lambda: bag.job("flow")["running"] == 1)
    silent.signal(signal.SIGSTOP)
    bag.worker("w")
    until(lambda: bag.job("flow")["ok"] == 1)
    bag.write("wake", "")
    until(lambda: lines_of(bag / "b1") == ["zombie"])
    bag.write("go", "")
    bag("wait", "flow", status=1)
    assert flow.causes()["join"].startswith("changed input: b1")
    assert "join" not in lines_of(bag / "started")
    bag(*sequel)
    assert lines_of(bag / "all") == ["a", "b"]


def test_a_file_after_dash_o_is_an_input_unless_the_step_writes_it(bag):
    bag.script("unpack", 'cat "$2" > out; date +%N > "$4"; echo ran >> runs')
    bag.write("flow.yaml", "steps: {a: {run: ./unpack -o x.zip --output log, outputs: out}}")
    bag.write("log", "from before")
    for content in "1", "1", "2":
        bag.write("x.zip", content)
        bag("run", "flow.yaml")
        assert lines_of(bag / "out") == [content]
    assert len(lines_of(bag / "runs")) == 2
