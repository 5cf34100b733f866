"""What a million queued tasks cost in memory, and how long a server takes to get them back after kill -9."""

import time
from pathlib import Path
from statistics import median

from .bag import PAYLOAD_BYTES, server_in
from .figures import Figure
from .places import TASKBAG, scratch
from .process import Failure, memory_bytes, output_of

TASKS = 1_000_000


def line(task: int) -> str:
    return f"{task:0{PAYLOAD_BYTES}}\n"


def fill_and_crash(directory: Path) -> float:
    """Returns the bytes of memory for each task."""
    lines = directory / "lines"
    with lines.open("w") as file:
        file.writelines(map(line, range(TASKS)))
    with server_in(directory) as server:
        empty = memory_bytes(server.pid, "VmRSS")
        output_of(directory, TASKBAG, "put", "backlog", stdin=lines)
        full = memory_bytes(server.pid, "VmRSS")
        server.kill()
    return (full - empty) / TASKS


def restart_and_crash(directory: Path) -> tuple[float, float]:
    """Returns the seconds until the server is ready, and until it has answered a read."""
    with server_in(directory) as server:
        ready = time.perf_counter()
        first = output_of(directory, TASKBAG, "read", "backlog", "--timeout", "10s")
        answered = time.perf_counter()
        server.kill()
    if first != line(0):
        raise Failure(f"after a restart, the queue starts with {first!r}")
    return ready - server.started, answered - server.started


def measure() -> list[Figure]:
    with scratch() as directory:
        bytes_each = fill_and_crash(directory)
        restarts = [restart_and_crash(directory) for _ in range(3)]
    return [
        Figure(f"RSS for each of {TASKS:,} tasks, beyond its payload", bytes_each - PAYLOAD_BYTES, "B", at_most=48),
        Figure("Restart with them, until ready", median(ready for ready, _ in restarts), "s", at_most=1),
        Figure("Restart with them, until the first read", median(read for _, read in restarts), "s", at_most=1),
    ]
