"""Tasks that add tasks to their own job."""
import json

import pytest
from harness import TASKBAG, await_file, lines_of, until

ADD = f"{TASKBAG} add"
# Every hundredth fails once.
MAP = 'case $TASKBAG_ATTEMPT,$1 in 1,1|1,*00) exit 1;; esac; echo $1 >> mapped'
REDUCE = "cat mapped | wc -l >> reduced"


def write_flow(bag, params=None, **steps):
    bag.write("mapped", "")
    bag.script("map", MAP)
    return bag.write("flow.yaml", json.dumps({"params": params or {}, "steps": steps}))


def states(bag, job="flow"):
    return {row["task"]: row["state"] for row in bag.results(job)}


@pytest.mark.parametrize("count", [0, 1, 1000])
@pytest.mark.parametrize("is_static", [True, False])
def test_the_reduce_runs_once_after_all_maps(any_bag, count, is_static):
    maps = ({"for_each": "n", "run": "./map {n}", "retries": 1} if is_static else
            {"run": f"seq {count} | {ADD} --lines n=- --retries 1 -- ./map '{{{{n}}}}'"})
    flow = write_flow(any_bag, {"n": list(range(1, count + 1))}, maps=maps, reduce={"after": "maps", "run": REDUCE})
    job = any_bag.json("run", flow)["jobs"][0]
    assert job["ok"] == job["total"] == count + (1 if is_static else 2)
    assert lines_of(any_bag / "reduced") == [str(count)]


def test_only_the_attempt_that_ends_ok_adds(any_bag):
    split = f"{ADD} -- echo $TASKBAG_ATTEMPT; {ADD} -- echo more; [ $TASKBAG_ATTEMPT = 2 ]"
    done = any_bag("run", "-k", write_flow(any_bag, split={"run": split, "retries": 1}))
    assert done.stdout == "2\nmore\n"
    assert list(states(any_bag)) == ["split", "split/1", "split/2"]


def test_an_outdated_attempt_and_a_stranger_are_refused(any_bag):
    lease = any_bag("run", "--", "printenv", "TASKBAG_LEASE").stdout.strip()
    assert "outdated" in any_bag("add", "--", "true", env={"TASKBAG_LEASE": lease}, status=2).stderr
    assert "only inside a running task" in any_bag("add", "--", "true", status=2).stderr


def test_a_failure_deep_down_blocks_the_reduce_until_it_is_retried(any_bag):
    any_bag.write("sub/inner.yaml", json.dumps({"steps": {
        "first": {"run": f"{ADD} -- test -e fixed"}, "second": {"after": "first", "run": "echo 1 >> ../mapped"}}}))
    flow = write_flow(any_bag, split={"run": f"{ADD} sub/inner.yaml"}, reduce={"after": "split", "run": REDUCE})
    any_bag("run", flow, status=1)
    assert states(any_bag) == {"split": "ok", "reduce": "blocked", "split/first": "ok", "split/second": "blocked",
                               "split/first/1": "failed"}
    assert "split/first/1" in any_bag("why", "flow", "reduce").stdout
    any_bag.write("sub/fixed", "")
    any_bag("retry", "flow")
    assert lines_of(any_bag / "reduced") == ["1"]


def test_ids_are_unique(bag):
    bag.write("inner.yaml", "steps: {one: {run: 'true'}}")
    bag("run", write_flow(bag, split={"run": f"{ADD} inner.yaml; {ADD} inner.yaml || {ADD} --name b inner.yaml"}))
    assert list(states(bag)) == ["split", "split/one", "split/b/one"]


def test_a_sweep_grows_in_a_bag_elsewhere_and_is_resumed_in_full(bag):
    bag.script("split", f"cd /; {ADD} --env FROM=$1 --range 1..2 --shell -- 'echo $TASKBAG_TASK $FROM $PWD'")
    for _ in range(2):
        done = bag("run", "--dir", "../elsewhere", "--resume", "--range", "7..8", "--", "./split", "{}")
        assert sorted(done.stdout.splitlines()) == ["1/1 7 /", "1/2 7 /", "2/1 8 /", "2/2 8 /"]
    assert bag("log", "--dir", "../elsewhere", "split", "2/1").stdout == "2/1 8 /\n"


def test_a_step_that_added_tasks_is_never_skipped(any_bag):
    flow = write_flow(any_bag, split={"run": f"touch list; {ADD} -- ./map 5", "outputs": "list"})
    for options in [], [], ["--resume"]:
        any_bag("run", flow, *options)
    assert lines_of(any_bag / "mapped") == ["5"] * 3


def test_with_no_server_a_task_that_cannot_fit_is_refused(bag):
    assert "needs 64 cores" in bag("run", "-j", 1, "--", TASKBAG, "add", "--cores", 64, "--", "true", status=1).stderr


def test_added_tasks_outlive_the_server(bag):
    server = bag.server()
    bag.worker("w")
    bag("submit", write_flow(bag, split={"run": f"{ADD} --cores 2 -- ./map 5; touch added; {await_file('go')}"}))
    until((bag / "added").exists)
    server.kill()
    bag.server()
    bag.write("go", "")
    bag("wait", "flow")
    assert lines_of(bag / "mapped") == ["5"]
