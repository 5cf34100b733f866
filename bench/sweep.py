"""Large sweeps: submitting a million rows, asking after them, and a task with a gigabyte of output."""

import json
from pathlib import Path
from statistics import median

from .bag import new_server
from .figures import Figure
from .places import TASKBAG, scratch
from .process import MIB, Failure, Process, family, memory_bytes, output_of, seconds_for
from .rounds import medians

ROWS = 1_000_000
OUTPUT_BYTES = 1024 * MIB
BUFFERS_MIB = 16  # What "does not grow" allows.


def write_table(directory: Path, rows: int) -> Path:
    table = directory / f"{rows}.csv"
    with table.open("w") as file:
        file.write("sample,alpha,seed\n")
        file.writelines(f"sample-{row:07},{row % 1000 / 1000},{row * 7919 % 100_003}\n" for row in range(rows))
    return table


def submit_seconds(server: Process, table: Path) -> float:
    command = ["echo", "{sample}", "{alpha}", "{seed}"]
    return seconds_for(server.directory, TASKBAG, "submit", "--csv", table, "--", *command)


def submit_seconds_on_new_server(table: Path) -> float:
    with new_server() as server:
        return submit_seconds(server, table)


def status_milliseconds(table: Path) -> float:
    with new_server() as server:
        submit_seconds(server, table)
        jobs = json.loads(output_of(server.directory, TASKBAG, "status", "--json"))["jobs"]
        stored = sum(job["total"] for job in jobs)
        if stored != ROWS:
            raise Failure(f"{ROWS} rows became {stored} tasks")
        return 1000 * median(seconds_for(server.directory, TASKBAG, "status") for _ in range(21))


def large_table() -> list[Figure]:
    with scratch() as directory:
        large, small = write_table(directory, ROWS), write_table(directory, ROWS // 10)
        seconds = medians([large, small], submit_seconds_on_new_server)
        status = status_milliseconds(large)
    name = f"Submit a CSV of {ROWS:,} rows"
    return [
        Figure(name, seconds[large], "s", at_most=2),
        Figure(name, seconds[large], "s", "A tenth of the rows", seconds[small], at_most=12),
        Figure("status with those tasks stored", status, "ms", at_most=20),
    ]


def large_output() -> list[Figure]:
    with new_server() as server, Process(server.directory, TASKBAG, "worker", "--slots", 2) as worker:

        def peak_mib_after_writing(size: int) -> list[float]:
            output_of(server.directory, TASKBAG, "submit", "--name", "flood", "--", "head", "-c", size, "/dev/zero")
            output_of(server.directory, TASKBAG, "wait", "flood")
            return [sum(memory_bytes(pid, "VmHWM") for pid in family(side.pid)) / MIB for side in (server, worker)]

        quiet, loud = peak_mib_after_writing(1), peak_mib_after_writing(OUTPUT_BYTES)
    figures = []
    for side, before, after in zip(["server", "worker and its guardian"], quiet, loud):
        figures.append(Figure(f"Peak RSS of the {side}, with 1 GiB of stdout", after, "MiB"))
        figures.append(Figure("  beyond that with 1 byte", after - before, "MiB", at_most=BUFFERS_MIB))
    return figures


def measure() -> list[Figure]:
    return large_table() + large_output()
