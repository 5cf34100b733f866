"""Three nodes with TLS beside a quorum queue on three of RabbitMQ's: life cycles a second, and the time to fail over.

One cluster runs after the other, since the heartbeats of an idle one would tax its rival.
"""

import os
import signal
import time
from dataclasses import replace
from itertools import count
from statistics import median

from . import rabbitmq
from .bag import PAYLOAD_BYTES
from .figures import Figure
from .nodes import ACCESS, SIZE, Cluster, Node, new_cluster, remote_load_command
from .places import TASKBAG
from .process import Failure, numbers_from, output_of
from .rounds import medians

# Each run lasts a few seconds.
TASKS = 1_000_000
RABBITMQ_TASKS = 50_000
FAILOVERS = 9
RABBITMQ_FAILOVERS = 5
REST_S = 1  # A node that has stepped down does not stand again for this long.


def submit(cluster: Cluster) -> None:
    line = cluster.directory / "line"
    line.write_text("x" * PAYLOAD_BYTES + "\n")
    output_of(cluster.directory, TASKBAG, "put", "probes", *ACCESS, stdin=line)


def outage_seconds(cluster: Cluster, blow: signal.Signals, *pids: int) -> float:
    """The client is new, so its start and its TLS handshakes count against taskbag."""
    start = time.perf_counter()
    for pid in pids:
        os.kill(pid, blow)
    submit(cluster)
    return time.perf_counter() - start


def rest(cluster: Cluster) -> None:
    cluster.settle()
    time.sleep(REST_S)
    submit(cluster)


def double_leader(cluster: Cluster) -> Node:
    """Has the node lead whose member leads etcd."""
    for _ in range(5):
        rest(cluster)
        node = cluster.etcd_leader()
        if node is cluster.leader():
            return node
        cluster.transfer(node)
    raise Failure("taskbag's leader and etcd's do not stay on one node")


def kill_server(cluster: Cluster) -> float:
    rest(cluster)
    node = cluster.leader()
    seconds = outage_seconds(cluster, signal.SIGKILL, node.server.pid)
    node.restart()
    return seconds


def kill_host(cluster: Cluster) -> float:
    node = double_leader(cluster)
    seconds = outage_seconds(cluster, signal.SIGKILL, node.server.pid, node.member_pid())
    node.restart()
    return seconds


def silence_host(cluster: Cluster) -> float:
    node = double_leader(cluster)
    pids = node.server.pid, node.member_pid()
    seconds = outage_seconds(cluster, signal.SIGSTOP, *pids)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    return seconds


def beside_rabbitmq(rate: Figure, failover: Figure) -> list[Figure]:
    if not rabbitmq.is_installed():
        print(f"Not measured beside RabbitMQ: {rabbitmq.ABSENCE}\n", flush=True)
        return [rate, failover]
    with rabbitmq.new_broker(SIZE) as broker:
        queues = (f"queue{number}" for number in count())

        def run(window: int) -> float:
            return broker.load("queue", next(queues), RABBITMQ_TASKS, window)["tasks_per_s"]

        rates = medians([1_000, 5_000], run)
        best = max(rates, key=lambda window: rates[window])
        seconds = median(broker.failover_seconds("queue0") for _ in range(RABBITMQ_FAILOVERS))
        return [
            replace(rate, peer=f"{broker} quorum queue (window {best:,})", peer_value=rates[best], at_least=5),
            replace(failover, peer=f"{broker} quorum queue", peer_value=seconds * 1000, at_most=0.5),
        ]


def measure() -> list[Figure]:
    with new_cluster() as cluster:
        rate = median(numbers_from(cluster.directory, *remote_load_command(TASKS))["tasks_per_s"] for _ in range(3))
        outages = medians([kill_server, kill_host, silence_host], lambda fault: fault(cluster) * 1000, FAILOVERS)
    return [
        *beside_rabbitmq(
            Figure("Life cycles", rate, "/s"),
            Figure("From kill -9 of the leader to an acknowledged submit", outages[kill_server], "ms"),
        ),
        Figure("  when etcd's leader dies with it", outages[kill_host], "ms", at_most=1000),
        Figure("  when both go silent", outages[silence_host], "ms", at_most=1000),
    ]
