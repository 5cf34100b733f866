"""One server and thousands of workers over TLS: how busy it keeps them, where that ends, and a restart under them."""

import json
import os
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .bag import server_in
from .figures import Figure
from .places import TASKBAG, WORKER_LOAD, scratch
from .ports import LOOPBACK, free_ports
from .process import MIB, Failure, Process, memory_bytes, output_of, seconds_for

Counters = dict[str, float]


@dataclass(frozen=True)
class Load:
    workers: int
    slots_each: int
    task_s: int
    warm_up_s: int
    window_s: int
    tasks: int  # More than it can finish.

    def __str__(self) -> str:
        return f"{self.workers:,} workers, {self.workers * self.slots_each:,} slots, {self.task_s} s tasks"


USUAL = Load(workers=5_000, slots_each=20, task_s=10, warm_up_s=4, window_s=30, tasks=1_000_000)
SHORT_TASKS = Load(workers=5_000, slots_each=20, task_s=1, warm_up_s=3, window_s=6, tasks=2_000_000)
MANY_WORKERS = Load(workers=15_000, slots_each=10, task_s=10, warm_up_s=4, window_s=10, tasks=1_000_000)


def cpu_seconds(process: Process) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Bag:
    """A server, the program that plays its workers, and a job that keeps them busy."""

    def __init__(self, load: Load, stack: ExitStack) -> None:
        self._load = load
        self._stack = stack
        self._directory = stack.enter_context(scratch())
        self._address = f"{LOOPBACK}:{free_ports(1)[0]}"
        self._server = self._serve()
        self._workers = stack.enter_context(Process(self._directory, WORKER_LOAD, ".taskbag/worker-access.json",
                                                    load.workers, load.slots_each, 1000 * load.task_s))
        self._join_s = self._await(lambda now: now["joined"] == load.workers)["seconds"]
        output_of(self._directory, TASKBAG, "submit", "--range", f"1..{load.tasks}", "--", "sleep", load.task_s)
        self._pass(load.warm_up_s)

    def _serve(self) -> Process:
        return self._stack.enter_context(server_in(self._directory, "--listen", self._address))

    def _counters(self) -> Counters:
        whole_lines = self._workers.stdout().split("\n")[:-1]
        return dict(json.loads(whole_lines[-1])) if whole_lines else {}

    def _await(self, condition: Callable[[Counters], bool]) -> Counters:
        def holds() -> bool:
            time.sleep(0.05)
            return bool(now := self._counters()) and condition(now)

        self._workers.wait_until(holds)
        return self._counters()

    def _pass(self, seconds: float) -> Counters:
        end = self._counters()["seconds"] + seconds
        return self._await(lambda now: now["seconds"] >= end)

    def steady(self, has_targets: bool) -> list[Figure]:
        load = self._load
        before = self._pass(0.1)
        cpu_before = [cpu_seconds(self._server), cpu_seconds(self._workers)]
        after = self._pass(load.window_s)
        server_cpu, workers_cpu = cpu_seconds(self._server) - cpu_before[0], cpu_seconds(self._workers) - cpu_before[1]
        seconds, busy, ended = (after[name] - before[name] for name in ("seconds", "busy", "ended"))
        return [
            Figure(f"{load}: slots busy", 100 * busy / seconds / (load.workers * load.slots_each), "%",
                   at_least=95 if has_targets else None),
            Figure("  tasks ended", ended / seconds, "/s"),
            Figure("  server's peak memory", memory_bytes(self._server.pid, "VmHWM") / MIB, "MiB",
                   at_most=int(1e9 / MIB) if has_targets else None),
            Figure("  server's CPU", 100 * server_cpu / seconds, "% of a core"),
            Figure("  server's CPU for each task", 1e6 * server_cpu / ended, "us"),
            Figure("  CPU of the program that plays the workers", 100 * workers_cpu / seconds, "% of a core"),
            Figure("  all have joined after", self._join_s, "s"),
            Figure("  `taskbag workers`", 1000 * seconds_for(self._directory, TASKBAG, "workers"), "ms"),
        ]

    def restart(self) -> list[Figure]:
        before = self._counters()
        self._server.kill()
        self._server = self._serve()
        count = self._load.workers
        after = self._await(lambda now: now["joins"] >= before["joins"] + count and now["joined"] == count)
        return [
            Figure("  after kill -9 of the server, all are back in", after["seconds"] - before["seconds"], "s"),
            Figure("  workers lost", self._server.stderr().count("Lost the worker"), "", at_most=0),
            Figure("  tasks taken from their workers", after["dropped"], "", at_most=0),
        ]


@contextmanager
def bag_under(load: Load) -> Iterator[Bag]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < load.workers + 100:
        raise Failure(f"{load.workers} connections need more open files than `ulimit -Hn` allows, which is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield Bag(load, stack)


def measure() -> list[Figure]:
    with bag_under(USUAL) as bag:
        figures = bag.steady(has_targets=True) + bag.restart()
    for load in (SHORT_TASKS, MANY_WORKERS):
        with bag_under(load) as bag:
            figures += bag.steady(has_targets=False)
    return figures
