"""Jobs that share a pool."""
import time

import pytest
from harness import await_file, lines_of, until


def timed_workflow(bag, name, tasks, runtime):
    steps = f"steps: {{work: {{for_each: n, runtime: {runtime}, run: 'echo {name} >> order; {await_file('go')}'}}}}"
    return bag.write(f"{name}.yaml", f"params: {{n: 1..{tasks}}}\n{steps}\n")


def test_a_job_of_one_gets_the_next_slot_behind_ten_thousand_prefetched_tasks(bag):
    bag.server()
    bag.worker("w", slots=1)
    # The first tasks are so short that the worker is sent many ahead. Then one holds the slot.
    script = f"if [ {{}} = 500 ]; then touch held; {await_file('go')}; fi; echo {{}} >> order"
    bag("submit", "--name", "many", "--range", "1..10000", "--shell", "--", script)
    until((bag / "held").exists)
    bag("submit", "--name", "one", "--shell", "--", "echo one >> order")
    until(lambda: "waits for its turn" in bag("why", "many", "501").stdout, "the prefetched tasks to be called back")
    bag.write("go", "")
    bag("wait", "one")
    assert lines_of(bag / "order")[499:501] == ["500", "one"]


@pytest.mark.parametrize("share, first", [
    ("fair", ["short"] * 4), ("equal", ["long", "short"] * 2), ("fifo", ["long"] * 4)])
def test_each_way_of_sharing_orders_a_long_and_a_short_workflow(bag, share, first):
    bag.server("--share", share)
    bag("submit", timed_workflow(bag, "long", 200, "1m"), timed_workflow(bag, "short", 6, "1m"))
    bag.worker("w", slots=4)
    until(lambda: len(lines_of(bag / "order")) == 4)
    assert sorted(lines_of(bag / "order")) == sorted(first)


def test_status_shows_the_share_and_the_projected_end(bag):
    bag.server()
    bag.worker("w", slots=4)
    bag("submit", "-j", "2", timed_workflow(bag, "flow", 20, "10m"))
    until(lambda: bag.job("flow")["running"] == 2)
    job = bag.job("flow")
    assert job["share"] == 0.5
    assert job["projected_end"] - time.time() == pytest.approx(6000, abs=120)
    assert "50%" in bag("status").stdout


def test_a_waiting_job_is_projected_within_its_limit_on_running_tasks(bag):
    bag.server()
    bag.worker("w", slots=4)
    bag("submit", timed_workflow(bag, "first", 4, "10m"))
    until(lambda: bag.job("first")["running"] == 4)
    bag("submit", "-j", "1", timed_workflow(bag, "narrow", 20, "10m"))
    end = until(lambda: bag.job("narrow")["projected_end"])
    assert end - time.time() == pytest.approx(12000, abs=120)


def test_a_run_cannot_change_how_a_server_shares(bag):
    bag.server()
    assert "--share" in bag("run", "--share", "fifo", "--", "true", status=2).stderr
