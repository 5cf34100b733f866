"""Durable life cycles a second: submit, deliver, acknowledge."""

import json
from contextlib import suppress
from pathlib import Path

from . import bag
from .figures import Figure
from .peers import Peer, gearman_setups, redis_setups
from .process import MIB, Process, memory_bytes
from .rounds import medians

# Each run lasts a second or two.
TASKS = 2_000_000
REDIS_TASKS = 400_000
GEARMAN_TASKS = 1_000_000
LONG_RUN_TASKS = 20_000_000
BACKLOG = 1_000_000


def rate(peer: Peer | None, tasks: int, backlog: int = 0) -> float:
    """No peer means taskbag."""
    return (peer.load if peer else bag.load)("queue", tasks, backlog)["tasks_per_s"]


def disk_bytes(directory: Path) -> int:
    total = 0
    for file in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_blocks * 512
    return total


def long_run(redis: Peer) -> list[Figure]:
    """Redis is timed in short runs before and after, which spares it a log of several gigabytes."""
    before = rate(redis, REDIS_TASKS)
    with bag.new_server() as server, Process(server.directory, *bag.load_command("queue", LONG_RUN_TASKS)) as load:
        peak_disk = load.watch(lambda: disk_bytes(server.directory))
        ours = json.loads(load.output())["tasks_per_s"]
        peak_memory = memory_bytes(server.pid, "VmHWM")
    theirs = max(before, rate(redis, REDIS_TASKS))
    return [
        Figure(f"Over {LONG_RUN_TASKS:,} tasks", ours, "/s", "The same Redis, in short runs", theirs, at_least=3),
        Figure("  peak size of the directory", peak_disk / MIB, "MiB"),
        Figure("  peak RSS of the server", peak_memory / MIB, "MiB"),
    ]


def behind_backlog(redis: Peer) -> Figure:
    rates = medians([None, redis], lambda peer: rate(peer, REDIS_TASKS if peer else TASKS, BACKLOG))
    return Figure(f"Behind a backlog of {BACKLOG:,}", rates[None], "/s", "The same Redis", rates[redis], at_least=3)


def measure() -> list[Figure]:
    redises, gearmans = redis_setups(4_000, 16_000), gearman_setups(1_000, 4_000, 16_000)

    def short_run(peer: Peer | None) -> float:
        return rate(peer, REDIS_TASKS if peer in redises else GEARMAN_TASKS if peer in gearmans else TASKS)

    rates = medians([*redises, None, *gearmans], short_run)
    redis, gearman = (max(setups, key=lambda setup: rates[setup]) for setups in (redises, gearmans))
    return [
        Figure("Life cycles", rates[None], "/s", str(gearman), rates[gearman]),
        Figure("Life cycles", rates[None], "/s", str(redis), rates[redis], at_least=3),
        behind_backlog(redis),
        *long_run(redis),
    ]
