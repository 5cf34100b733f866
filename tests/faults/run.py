"""Strikes a cluster of real processes with seeded faults under load, and checks what its clients were told.

Prints a JSON summary, and exits 1 if a rule was broken. It runs in namespaces of its own, which end with it.
"""
import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from faults import FAULTS
from history import History, violations
from load import Load
from network import Network
from nodes import Cluster, until

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Run:
    def __init__(self, taskbag, place, seed):
        self.random = random.Random(seed)
        self.history = History(place / "history.jsonl")
        self.network = Network()
        self.cluster = Cluster(taskbag, self.network, place)
        self.recover()
        self.load = Load(self.cluster, self.history)

    def put_bulk(self, lines):
        self.cluster.run(None, "put", "bulk", input=lines)
        self.cluster.run(None, "queue", "purge", "bulk")

    def restart_servers(self):
        for node in self.cluster.nodes:
            if node.server is not None and node.server.poll() is not None:
                self.history.add("crash", node=node.name, status=node.server.returncode)
                node.server = None
            if node.server is None:
                node.start()

    def recover(self):
        self.network.heal()
        self.restart_servers()
        until(self.cluster.is_whole, "three working nodes")

    def play_round(self, number, name):
        leader, epoch = until(self.cluster.leader, "a leader")
        node = leader if self.random.random() < 0.6 else self.random.choice(self.cluster.nodes)
        self.history.add("fault", fault=name, node=node.name, leader=leader.name, epoch=epoch)
        lasts = self.random.uniform(0.1, 1.5)
        for _ in FAULTS[name](self, node):
            time.sleep(lasts)
        self.recover()
        until(lambda: self.load.put(None, [f"round-{number}-{time.time()}"]), "a put")
        if number % 3 == 0:
            self.put_bulk(f"{number:01000}\n" * 6000)  # So that snapshots and trimming meet the faults too.

    def play(self, names):
        try:
            for number, name in enumerate(names):
                self.play_round(number, name)
                if any(event["kind"] == "crash" or event.get("acknowledged") for event in self.history.events):
                    return
            self.load.stop()
            self.note_digests()
            self.load.collect()
            self.restart_servers()
        except AssertionError as stuck:
            self.history.add("stuck", why=str(stuck))

    def note_digests(self):
        def settled():
            nodes = list(self.cluster.status("--verify").values())
            is_level = len({node.get("sequence") for node in nodes}) == 1
            return is_level and all(node.get("hash") for node in nodes) and nodes

        self.history.add("digests", hashes=[node["hash"] for node in until(settled, "replicas at the same batch")])


def summary(events):
    kinds = Counter(event["kind"] for event in events)
    return {
        "faults": Counter(event["fault"] for event in events if event["kind"] == "fault"),
        "epochs": max((event["epoch"] for event in events if event["kind"] == "fault"), default=0),
        "acknowledged_tasks": sum(len(event["payloads"]) for event in events if event["kind"] == "put acknowledged"),
        "acknowledged_jobs": kinds["submit acknowledged"],
        "violations": violations(events),
    }


def main():
    parser = argparse.ArgumentParser(prog="./dev test faults", description=__doc__)
    parser.add_argument("--rounds", type=int, default=len(FAULTS), help="each fault comes equally often")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=FAULTS)
    parser.add_argument("--taskbag", type=Path, default=os.environ.get("TASKBAG", "build/taskbag"))
    parser.add_argument("--place", type=Path, help="an empty directory for the history and the logs")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        # The shell is there to reap the members that outlive their servers.
        os.execvp(UNSHARE[0], [*UNSHARE, "bash", "-c", '"$@"; exit', "faults", sys.executable, *sys.argv, "--inside"])
    place = (arguments.place or Path(tempfile.mkdtemp(prefix="faults-"))).resolve()
    print(f"The history and the logs are in {place}", file=sys.stderr)
    run = Run(arguments.taskbag.resolve(), place, arguments.seed)
    names = ([arguments.only] if arguments.only else list(FAULTS)) * arguments.rounds
    del names[arguments.rounds:]
    run.random.shuffle(names)
    run.play(names)
    verdict = summary(list(run.history.events))
    print(json.dumps(verdict, indent=1), flush=True)
    os._exit(1 if verdict["violations"] else 0)


if __name__ == "__main__":
    main()
