"""Runs benchmarks and prints a table for each. Exits 1 if one of them fails or misses a target."""

import argparse
import signal
import sys
from collections.abc import Callable

from . import cluster, endurance, gateway, latency, memory, plan, planner, queue, rpc, sharing
from . import files, soak, spawn, startup, sweep, wide, workers, workflows
from .figures import Figure, table
from .process import Failure

BENCHMARKS: dict[str, Callable[[], list[Figure]]] = {
    "queue": queue.measure,
    "latency": latency.measure,
    "rpc": rpc.measure,
    "http": gateway.measure,
    "spawn": spawn.measure,
    "startup": startup.measure,
    "memory": memory.measure,
    "sweep": sweep.measure,
    "sharing": sharing.measure,
    "workflows": workflows.measure,
    "files": files.measure,
    "planner": planner.measure,
    "workers": workers.measure,
    "plan": plan.measure,
    "cluster": cluster.measure,
    "wide": wide.measure,
    "endurance": endurance.measure,
    "soak": soak.measure,
    **wide.SINGLE_CASES,
}
ONLY_BY_NAME = ["endurance", "soak", *wide.SINGLE_CASES]


def meets_its_targets(name: str) -> bool:
    print(f"\n## {name}\n", flush=True)
    try:
        figures = BENCHMARKS[name]()
    except Failure as failure:
        print(f"Not measured: {failure}", flush=True)
        return False
    print(table(figures), flush=True)
    return not any(figure.missed for figure in figures)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    choice = (f"{', '.join(BENCHMARKS)}; by default all but endurance and soak, which take "
              "TASKBAG_ENDURANCE_SECONDS (600) and TASKBAG_SOAK_SECONDS (1200)")
    parser.add_argument("names", nargs="*", metavar="NAME", help=choice)
    names = parser.parse_args().names or [name for name in BENCHMARKS if name not in ONLY_BY_NAME]
    for name in names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name}; choose from {', '.join(BENCHMARKS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding is what stops the servers.
    try:
        return 0 if all([meets_its_targets(name) for name in names]) else 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
