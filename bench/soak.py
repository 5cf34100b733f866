"""Twenty minutes of mixed work at a modest rate, which must leave memory, disk and descriptors flat.

The first third is for warming up. The last third is compared with the middle one.
"""

import http.client
import json
import os
import re
import statistics
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from . import bag
from .figures import Figure
from .places import BUILD, TASKBAG, scratch
from .ports import LOOPBACK
from .process import Argument, Failure, Process, family, memory_bytes, output_of, seconds_in

MB = 1_000_000
ROUND_S = 1.5
JOBS_KEPT = 100  # More than the bag holds in memory, so that jobs pass through the archive.
TASKS_IN_A_PUT = 300  # Of 1K, so that the journal is replaced by a snapshot several times in each third.
WORKFLOW = """
params: {part: 1..3}
steps:
  make: {for_each: part, outputs: "{part}.txt", run: "echo {part} $ROUND > {outputs}"}
  join: {inputs: "{part}.txt", outputs: all.txt, run: "cat {inputs} > {outputs}"}
"""


def disk_bytes(directory: Path) -> int:
    total = 0
    for folder, _, files in os.walk(directory):
        for path in (folder, *(os.path.join(folder, file) for file in files)):
            with suppress(FileNotFoundError):
                total += os.lstat(path).st_blocks * 512
    return total


class Gauge:
    """A process with its descendants, and the directory in which it writes."""

    def __init__(self, name: str, process: Process, directory: Path) -> None:
        self.name, self.process, self.directory = name, process, directory
        self.samples: dict[str, list[float]] = defaultdict(list)

    def sample(self) -> None:
        if self.process.ends_within(0):
            raise Failure(f"the {self.name} has died\n{self.process.stderr()[-2000:]}")
        with suppress(OSError, Failure):  # A task has ended under our eyes.
            pids = family(self.process.pid)
            self.samples["memory"].append(sum(memory_bytes(pid, "RssAnon") for pid in pids) / MB)
            self.samples["descriptors"].append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))
        self.samples["disk"].append(disk_bytes(self.directory) / MB)

    def figures(self) -> list[Figure]:
        # A journal grows and is trimmed by turns, so disk is judged by its peak.
        measures = [("Median", "memory", "MB", 0.25), ("Peak", "disk", "MB", 0.25), ("Median", "descriptors", "", 2)]
        figures = []
        for kind, what, unit, slack in measures:
            samples = self.samples[what]
            third = len(samples) // 3
            middle, last = (max(part) if kind == "Peak" else statistics.median(part)
                            for part in (samples[third:-third], samples[-third:]))
            figures.append(Figure(f"{kind} {what} of the {self.name}, last third", last, unit, "middle third", middle,
                                  at_most=round(1.03 + slack / middle, 2)))
        return figures


class Users:
    """They work through the command line and over HTTP, and clear up after themselves."""

    def __init__(self, server: Process, work: Path) -> None:
        self.directory = server.directory
        self.port = int(re.findall(r"http://.*:(\d+)", server.stderr())[0])
        self.headers = {"Authorization": "Bearer " + self.taskbag("token", "create", "--scope", "admin").strip()}
        self.jobs: deque[str] = deque()
        self.workflow = work / "flow.yaml"
        self.workflow.write_text(WORKFLOW)
        (self.directory / "tasks").write_text(f"{'x' * 1000}\n" * TASKS_IN_A_PUT)

    def taskbag(self, *words: Argument, stdin: Path = Path(os.devnull)) -> str:
        return output_of(self.directory, TASKBAG, *words, stdin=stdin)

    def http(self, method: str, path: str, body: str | None = None) -> bytes:
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=60)) as connection:
            connection.request(method, path, body, self.headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise Failure(f"{method} {path} gave {response.status}: {response.read()!r}")
            return response.readline() if path == "/v1/events" else response.read()

    def run_jobs(self, number: int) -> None:
        sweep, flow = f"sweep-{number}", f"flow-{number}"
        self.taskbag("run", "--name", sweep, "--range", "1..12", "--", "echo", "{}")
        self.taskbag("run", "--name", flow, "--env", f"ROUND={number}", self.workflow)
        self.jobs += [sweep, flow]
        if len(self.jobs) >= JOBS_KEPT + 10:
            self.taskbag("log", self.jobs[0], "1")
            self.taskbag("forget", *(self.jobs.popleft() for _ in range(10)))
        failing = {"command": ["false"], "range": "1..2", "retries": 1, "directory": "/", "lifetime": "30s"}
        job = json.loads(self.http("POST", "/v1/jobs", json.dumps(failing)))["id"]
        self.http("GET", f"/v1/jobs/{job}/tasks")

    def use_queues(self, number: int) -> None:
        self.taskbag("put", "bulk", stdin=self.directory / "tasks")
        self.taskbag("take", "bulk", "--count", TASKS_IN_A_PUT)
        queue = f"/v1/queues/q{number % 50}"
        self.http("POST", f"{queue}/batches", "one\ntwo\n")
        for task in json.loads(self.http("POST", f"{queue}/leases?count=2&wait=30s"))["tasks"]:
            self.http("POST", f"{queue}/leases/{task['lease']}/finish")

    def call_and_look(self) -> None:
        self.taskbag("call", "demo::Calculator", "mean", "[1, 2, 6]")
        self.http("POST", "/v1/calls/demo::Calculator/divide", "[4, 6]")
        for path in ("/v1/events", "/metrics"):
            self.http("GET", path)


def work_for(seconds: int, users: Users, gauges: list[Gauge]) -> int:
    """Returns the number of rounds."""
    end, rounds = time.monotonic() + seconds, 0
    while (start := time.monotonic()) < end:
        rounds += 1
        with Process(users.directory, TASKBAG, "worker", "--slots", 1) as visitor:
            users.use_queues(rounds)
            users.run_jobs(rounds)
            if rounds % 4 == 0:
                visitor.kill()
        users.call_and_look()
        time.sleep(max(0, start + ROUND_S - time.monotonic()))
        for gauge in gauges:
            gauge.sample()
    return rounds


def measure() -> list[Figure]:
    seconds = seconds_in("TASKBAG_SOAK_SECONDS", 1200)
    with scratch() as directory, scratch() as work, scratch() as sandbox, ExitStack() as stack:
        def start(*command: Argument) -> Process:
            return stack.enter_context(Process(directory, *command))

        server = stack.enter_context(bag.server_in(directory, "--http", f"{LOOPBACK}:0"))
        start(BUILD / "examples/calculator", "serve")
        gauges = [
            Gauge("server", server, directory / ".taskbag"),
            Gauge("worker", start(TASKBAG, "worker", "--slots", 1), work),
            Gauge("sandboxed worker", start(TASKBAG, "worker", "--slots", 1, "--sandbox", sandbox, "--cache", "1M"),
                  sandbox),
        ]
        rounds = work_for(seconds, Users(server, work), gauges)
    if rounds < 9:
        raise Failure(f"{seconds} s had room for only {rounds} rounds. Raise TASKBAG_SOAK_SECONDS")
    return [Figure(f"Rounds in {seconds} s", rounds, ""), *(figure for gauge in gauges for figure in gauge.figures())]
