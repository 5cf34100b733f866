"""kill -9 at seeded random points. A failure names its seed in the test's id."""
import random
import threading
import time
from collections import Counter

import pytest

from harness import lines_of, until

FINAL = {"ok", "failed", "blocked", "cancelled"}


def keep_killing(bag, server, chance, times, between=lambda: None):
    for _ in range(times):
        time.sleep(chance.uniform(0, 0.12))
        between()
        server.kill()
        server = bag.server()
    return server


@pytest.mark.parametrize("seed", range(3))
def test_acknowledged_puts_are_stored_once(bag, seed):
    server = bag.server()
    acknowledged, is_over = [], threading.Event()

    def produce(name):
        chance = random.Random(f"{seed}{name}")
        while not is_over.is_set():
            batch = [f"{name}{len(acknowledged)}-{number}-{'x' * 200}" for number in range(chance.choice([1, 9, 9000]))]
            if bag("put", "q", input="\n".join(batch), status=None).returncode == 0:
                acknowledged.extend(batch)

    producers = [threading.Thread(target=produce, args=(name,)) for name in "ab"]
    for producer in producers:
        producer.start()
    try:
        keep_killing(bag, server, random.Random(seed), 12)
    finally:
        is_over.set()
        for producer in producers:
            producer.join()
    stored = Counter(bag("take", "q", "--count", bag.queues()["q"]["ready"]).stdout.splitlines())
    assert acknowledged and set(acknowledged) <= set(stored)
    assert set(stored.values()) == {1}


class RandomGraph:
    """Each task fails a set number of times before it succeeds, and has one retry."""

    def __init__(self, name, chance):
        self.name = name
        self.parents = [chance.sample(range(task), min(task, chance.randrange(3))) for task in range(40)]
        self.failures = chance.choices([0, 1, 2], [20, 4, 1], k=40)

    def yaml(self):
        return "steps:\n" + "".join(
            f"  t{task}:\n    retries: 1\n    after: {[f't{parent}' for parent in parents]}\n"
            f"    run: echo t{task} >> {self.name}.starts; sleep 0.03; [ $TASKBAG_ATTEMPT -gt {self.failures[task]} ]\n"
            for task, parents in enumerate(self.parents))

    def outcomes(self):
        ends = []
        for parents, failures in zip(self.parents, self.failures):
            is_blocked = any(ends[parent][0] != "ok" for parent in parents)
            ends.append(("blocked", 0) if is_blocked else ("failed", 2) if failures == 2 else ("ok", failures + 1))
        return ends


@pytest.mark.parametrize("seed", range(3))
def test_graphs_match_what_was_acknowledged_after_every_restart(bag, seed):
    chance = random.Random(seed)
    server = bag.server()
    bag.worker("a")
    bag.worker("b")
    graphs = [RandomGraph(f"g{number}", chance) for number in range(6)]
    unsubmitted, cancelled, seen = list(graphs), set(), {}

    def act_and_look():
        if unsubmitted:
            graph = unsubmitted.pop()
            bag("submit", bag.write(f"{graph.name}.yaml", graph.yaml()))
        elif len(cancelled) < 2:
            cancelled.add(name := chance.choice(graphs).name)
            bag("cancel", name)
        for graph in graphs[len(unsubmitted):]:
            for row in bag.results(graph.name):
                earlier = seen.get((graph.name, row["task"]), row)
                assert row["attempts"] >= earlier["attempts"]
                assert earlier["state"] not in FINAL or row == earlier
                assert graph.name not in cancelled or row["state"] in FINAL
                seen[graph.name, row["task"]] = row

    keep_killing(bag, server, chance, 15, act_and_look)
    bag("wait", *(graph.name for graph in graphs), status=None)
    act_and_look()
    for graph in graphs:
        rows = bag.results(graph.name)
        starts = Counter(lines_of(bag / f"{graph.name}.starts"))
        for row, expected in zip(rows, graph.outcomes(), strict=True):
            if row["state"] == "cancelled":
                assert graph.name in cancelled
            else:
                assert (row["state"], row["attempts"]) == expected, (graph.name, row)
                assert starts[row["task"]] == row["attempts"], (graph.name, row)


def test_a_killed_client_leaves_a_whole_job_or_none(bag):
    bag.server()
    table = bag.write("rows", "".join(f"{number:0100}\n" for number in range(200_000)))
    began = time.monotonic()
    bag("submit", "--lines", table, "--", "echo", "{}")
    whole = time.monotonic() - began
    for step in range(20):
        client = bag.start("submit", "--lines", table, "--", "echo", "{}")
        time.sleep(whole * step / 16)
        client.kill()
    totals = [job["total"] for job in bag.json("status", status=None)["jobs"]]
    assert set(totals) == {200_000} and len(totals) < 21


def test_a_killed_run_can_be_resumed(bag):
    command = ["--range", "1..4", "-j", 1, "--", "sh", "-c", 'echo {} >> ran; [ {} -lt 3 ] || sleep `printenv NAP`']
    run = bag.start("run", *command, env={"NAP": "600"})
    until(lambda: len(lines_of(bag / "ran")) == 3 and bag.job("sh")["ok"] == 2)
    run.kill()
    bag("run", "--resume", *command, env={"NAP": "0"})
    assert lines_of(bag / "ran") == ["1", "2", "3", "3", "4"]
