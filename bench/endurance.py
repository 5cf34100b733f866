"""Three nodes at full load for ten minutes, the first of them with a spinning process on each core."""

import os
import time
from contextlib import ExitStack

from .figures import Figure
from .nodes import Cluster, new_cluster, remote_load_command
from .process import Failure, Process, memory_bytes, output_of, seconds_in

MB = 1_000_000
BUSY_S = 60
TASKS_IN_A_RUN = 1_000_000


def elections_so_far(cluster: Cluster) -> tuple[int, int]:
    """taskbag's epoch and etcd's term."""
    statuses = cluster.statuses()
    epoch, term = (max(status.get(field) or 0 for status in statuses) for field in ("epoch", "etcd_term"))
    if not (epoch and term):
        raise Failure(f"no node reports an epoch and a term: {statuses}")
    return epoch, term


def election_figures(when: str, before: tuple[int, int], after: tuple[int, int]) -> list[Figure]:
    return [
        Figure(f"Elections {when}, in {system}", last - first, "", at_most=0)
        for system, first, last in zip(("taskbag", "etcd"), before, after)
    ]


def load_for(cluster: Cluster, seconds: float) -> float:
    """Runs the load again and again, for at least that long. Returns the life cycles a second."""
    start, tasks = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        output_of(cluster.directory, *remote_load_command(TASKS_IN_A_RUN))
        tasks += TASKS_IN_A_RUN
    return tasks / elapsed


def load_on_busy_cores(cluster: Cluster, seconds: float) -> float:
    spin = f"while [ -d /proc/{os.getpid()} ]; do :; done"  # So that it ends even if this program is killed.
    with ExitStack() as spinners:
        for _ in os.sched_getaffinity(0):
            spinners.enter_context(Process(cluster.directory, "sh", "-c", spin))
        rate = load_for(cluster, seconds)
    return rate


def measure() -> list[Figure]:
    seconds = seconds_in("TASKBAG_ENDURANCE_SECONDS", 600)
    busy_s = min(BUSY_S, seconds / 2)
    with new_cluster() as cluster:
        members = [node.member_pid() for node in cluster.nodes]  # One that dies must not be counted afresh.
        at_first = elections_so_far(cluster)
        busy_rate = load_on_busy_cores(cluster, busy_s)
        after_busy = elections_so_far(cluster)
        rate = load_for(cluster, seconds - busy_s)
        member_peak = max(memory_bytes(pid, "VmHWM") for pid in members)
        server_peak = max(memory_bytes(node.server.pid, "VmHWM") for node in cluster.nodes)
        # The file never shrinks by itself, so its size now is its peak.
        database = max(node.member_metric("etcd_mvcc_db_total_size_in_bytes") for node in cluster.nodes)
        return [
            Figure(f"Life cycles for {busy_s:g} s, with every core busy", busy_rate, "/s"),
            *election_figures("meanwhile", at_first, after_busy),
            Figure(f"Life cycles for {seconds - busy_s:g} s more", rate, "/s"),
            *election_figures("meanwhile", after_busy, elections_so_far(cluster)),
            Figure("Peak RSS of the largest etcd member", member_peak / MB, "MB", at_most=1200),
            Figure("Peak RSS of the largest server", server_peak / MB, "MB"),
            Figure("Size of the largest etcd database", database / MB, "MB"),
        ]
