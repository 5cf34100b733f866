"""Queues and remote calls."""

import json
import random
import resource
from collections.abc import Iterator

from ..bag import PAYLOAD_BYTES
from ..places import LIBRARY_LOAD
from ..process import Failure, Process
from .trial import CLI, HTTP, LIBRARY, Case, Trial

QUEUE = "/v1/queues/q"
MB = 1_000_000
FEW = 100


def lines(count: int, size: int = PAYLOAD_BYTES) -> Iterator[str]:
    return (random.randbytes(size // 2).hex() + "\n" for _ in range(count))


def take_over_http(trial: Trial, name: str, count: int, fixed: bool = False) -> None:
    with trial.step(name, HTTP, fixed):
        for _ in range(count):
            [task] = trial.json("POST", f"{QUEUE}/leases")["tasks"]
            trial.request("POST", f"{QUEUE}/leases/{task['lease']}/finish", "done")
            trial.request("GET", f"{QUEUE}/tasks/{task['id']}")


def stream(trial: Trial, tasks: int, size: int) -> None:
    """Leaves `tasks` on the queue."""
    trial.library("produce", tasks, size)
    trial.library("list", tasks, size)
    trial.library("consume", tasks, size)
    trial.cli("put", "put", "q", stdin=trial.file("lines", lines(tasks, size)))
    trial.cli("take", "take", "q", "--count", tasks)
    per_batch = min(tasks, MB // size)
    batch = "".join(lines(per_batch, size))
    with trial.step("put in batches", HTTP):
        for _ in range(tasks // per_batch):
            trial.request("POST", f"{QUEUE}/batches", batch)


def backlog(trial: Trial, tasks: int) -> None:
    stream(trial, tasks, PAYLOAD_BYTES)
    trial.cli("queue show", "queue", "show", "q", fixed=True)
    trial.cli("read", "read", "q", fixed=True)
    take_over_http(trial, f"take and answer {FEW}", FEW, fixed=True)
    trial.restart()
    trial.back_up_and_restore()
    trial.library("take-many", tasks // 2)
    trial.cli("queue purge", "queue", "purge", "q")


def payloads(trial: Trial, tasks: int) -> None:
    stream(trial, tasks, MB)
    trial.restart()
    trial.back_up_and_restore()
    take_over_http(trial, "take and answer", tasks)
    trial.library("master", tasks, MB)


def many_queues(trial: Trial, queues: int) -> None:
    trial.library("put-on-many-queues", queues)
    trial.cli("queue list", "queue", "list")
    trial.pages("list", "/v1/queues?with_emptied=1", "after")
    trial.http("metrics", "GET", "/metrics")
    trial.library("one-at-a-time", FEW, name=f"put, take and finish {FEW}", fixed=True)
    trial.restart()
    trial.library("consume-many-queues", queues)


def delayed(trial: Trial, tasks: int) -> None:
    trial.library("put-for-tomorrow", tasks)
    trial.library("list", tasks)
    trial.cli("queue show", "queue", "show", "q", fixed=True)
    trial.library("one-at-a-time", FEW, name=f"put, take and finish {FEW}", fixed=True)
    trial.restart()
    trial.library("put-for-soon", tasks)
    trial.library("consume", tasks)
    trial.cli("put --at", "put", "q", "--at", "+1h", stdin=trial.file("lines", lines(tasks)))
    trial.cli("queue purge", "queue", "purge", "q")


def priorities(trial: Trial, tasks: int) -> None:
    trial.library("put-with-priorities", tasks)
    trial.library("list", tasks)
    take_over_http(trial, f"take and answer {FEW}", FEW, fixed=True)
    trial.restart()
    trial.library("consume", tasks - FEW)


def consumers(trial: Trial, tasks: int) -> None:
    trial.library("consume-beside-a-slow-one", tasks)
    trial.library("master", tasks)
    trial.library("fail-all", tasks)
    trial.cli("queue show", "queue", "show", "q", fixed=True)
    trial.http("show the dead", "GET", QUEUE, fixed=True)
    trial.cli("queue requeue", "queue", "requeue", "q")


def singles(trial: Trial, tasks: int) -> None:
    trial.library("one-at-a-time", tasks, name="put, take and finish")
    with trial.step("put with a key", HTTP):
        for task in range(tasks):
            trial.request("POST", f"{QUEUE}/tasks", "two teas", key=f"order-{task}")
    with trial.step("ingest", HTTP):
        for task in range(tasks):
            trial.json("POST", "/readings", {"level": task})
    take_over_http(trial, "take and answer", tasks)
    with trial.step("put and take a twentieth", CLI):
        for _ in range(tasks // 20):
            trial.taskbag("put", "q", "two teas")
            trial.taskbag("take", "q")


def waiters(trial: Trial, takers: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    connections = [trial.connect() for _ in range(takers)]
    with trial.step("begin to wait", HTTP):
        for connection in connections:
            connection.request("POST", f"{QUEUE}/leases?wait=5m&lease=1h", headers=trial.authorization)
    with trial.step("put a task for each, singly", HTTP):
        for _ in connections:
            trial.request("POST", f"{QUEUE}/tasks", "two teas")
        if any(connection.getresponse().status != 200 for connection in connections):
            raise Failure("a waiting taker got no task")


def calls(trial: Trial, count: int) -> None:
    for name, options in {"pipelined": "", "64 threads": "--threads 64", "1,000 queues": "--queues 1000"}.items():
        with trial.step(name, LIBRARY):
            trial.taskbag("bench", "rpc", "--calls", count, *options.split())
    with trial.step("a thousandth, of 1 MB", LIBRARY):
        trial.taskbag("bench", "rpc", "--calls", count // 1000, "--size", MB, "--window", 16)
    with Process(trial.directory, LIBRARY_LOAD, "serve", 0, 0):
        trial.library("call-durably", count // 100, name="a hundredth, durable")
        for name, share, size in [("a hundredth", 100, PAYLOAD_BYTES), ("a thousandth, of 1 MB", 1000, MB)]:
            body = json.dumps(["x" * size])
            with trial.step(name, HTTP):
                for _ in range(count // share):
                    trial.request("POST", "/v1/calls/wide::Echo/echo", body)
        with trial.step("a two-thousandth", CLI):
            for _ in range(count // 2000):
                trial.taskbag("call", "wide::Echo", "echo", '"tea"')


CASES = {
    "backlog": Case(backlog, 100_000, "tasks"),
    "payloads": Case(payloads, 10, "tasks of 1 MB"),
    "queues": Case(many_queues, 2_000, "queues"),
    "delayed": Case(delayed, 10_000, "start times"),
    "priorities": Case(priorities, 10_000, "priorities"),
    "consumers": Case(consumers, 20_000, "tasks"),
    "singles": Case(singles, 200, "requests"),
    "waiters": Case(waiters, 400, "takers"),
    "calls": Case(calls, 10_000, "calls"),
}
