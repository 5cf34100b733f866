"""RabbitMQ nodes on loopback, with a port mapper of their own, for the benchmarks and the tests."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .bag import PAYLOAD_BYTES
from .places import PEER_LOAD, RABBITMQ, scratch
from .ports import LOOPBACK, free_ports, listens
from .process import Argument, Failure, Process, numbers_from, output_of, wait_for

ABSENCE = f"there is no RabbitMQ in {RABBITMQ}. ./dev bench fetches it from conda-forge if micromamba is on PATH."
ON_LOOPBACK = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
NO_SPINNING = "+sbwt none +sbwtdcpu none +sbwtdio none"  # Idle schedulers would take the cores from the other nodes.


@dataclass(frozen=True)
class Installation:
    """RabbitMQ and Erlang under a prefix, as conda-forge lays them out or as Debian does."""

    prefix: Path

    def script(self, name: str) -> Path:
        conda, debian = (self.prefix / "lib/rabbitmq" / folder / name for folder in ("sbin", "bin"))
        return conda if conda.exists() else debian

    def exists(self) -> bool:
        return self.script("rabbitmq-server").exists()


NEWEST = Installation(RABBITMQ)


def is_installed() -> bool:
    return NEWEST.exists()


def node_name(node: int) -> str:
    return f"peer{node}@localhost"


class Broker:
    """Its nodes are numbered from 0. `settings` are more lines for the rabbitmq.conf of each."""

    def __init__(
        self, directory: Path, size: int, cleanup: ExitStack, installation: Installation = NEWEST, settings: str = ""
    ) -> None:
        self._installation = installation
        self._settings = settings
        self.directory = directory
        self.nodes = range(size)
        self._cleanup = cleanup
        self._mapper_port, self._tool_port, *ports = free_ports(2 + 2 * size)
        self.ports, self._erlang_ports = ports[:size], ports[size:]
        cookie = directory / ".erlang.cookie"  # Nodes that boot together would race to write it.
        cookie.touch(0o600)
        cookie.write_text(secrets.token_hex())
        (directory / "plugins").write_text("[].\n")
        mapper = self._launch(installation.prefix / "bin/epmd", "-address", LOOPBACK, "-port", self._mapper_port)
        mapper.wait_until(lambda: listens(self._mapper_port))
        self._servers: dict[int, Process] = {}
        self.start(*self.nodes)
        self._name = f"RabbitMQ {self.ask('rabbitmqctl', 'version').strip()}"

    def __str__(self) -> str:
        return self._name

    def server(self, node: int) -> Process:
        return self._servers[node]

    def start(self, *nodes: int) -> None:
        for node in nodes:
            self._servers[node] = self._launch(*self._server_command(node))
        for node in nodes:
            self._servers[node].wait_until(lambda: listens(self.ports[node]))
        self.ask("rabbitmqctl", "await_online_nodes", len(self.nodes))

    def load(self, kind: str, queue: str, tasks: int, window: int) -> dict[str, float]:
        """The counterpart of bag.load. The node that a queue is declared on leads it, which saves its clients a hop."""
        address = f"{self.ports[0]}/{queue}"
        return numbers_from(self.directory, PEER_LOAD, kind, "rabbitmq", address, tasks, PAYLOAD_BYTES, window, 0)

    def leader_of(self, queue: str) -> int:
        """Waits until every other node follows it."""
        states: dict[str, str] = {}

        def is_whole() -> bool:
            rows = json.loads(self.ask("rabbitmq-queues", "quorum_status", queue, "--formatter", "json"))
            states.update({row["Node Name"]: row["Raft State"] for row in rows})
            return sorted(states.values()) == ["follower"] * (len(self.nodes) - 1) + ["leader"]

        wait_for(is_whole, f"RabbitMQ's queue {queue} to be on every node")
        return next(node for node in self.nodes if states[node_name(node)] == "leader")

    def failover_seconds(self, queue: str) -> float:
        """Kills the queue's leader, under a client of one of its followers."""
        leader = self.leader_of(queue)
        address = f"{self.ports[leader - 1]}/{queue}"
        victim = self._servers[leader]
        figures = numbers_from(self.directory, PEER_LOAD, "failover", "rabbitmq", address, PAYLOAD_BYTES, victim.pid)
        victim.kill()
        self.start(leader)
        return figures["seconds"]

    def _launch(self, *command: Argument) -> Process:
        process = self._cleanup.enter_context(Process(self.directory, *command))
        self._cleanup.callback(process.kill)  # An orderly stop takes seconds, and the data is thrown away.
        return process

    def _command(self, script: str, **settings: Argument) -> list[Argument]:
        return [
            "env", f"HOME={self.directory}", f"PATH={self._installation.prefix / 'bin'}:{os.environ['PATH']}",
            f"ERL_EPMD_ADDRESS={LOOPBACK}", f"ERL_EPMD_PORT={self._mapper_port}", "RABBITMQ_CONF_ENV_FILE=/dev/null",
            *(f"RABBITMQ_{name}={value}" for name, value in settings.items()), self._installation.script(script),
        ]

    def _server_command(self, node: int) -> list[Argument]:
        settings = self.directory / f"node{node}.conf"
        settings.write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.ports[node]}\n"
            "log.file.level = notice\n"
            "cluster_formation.peer_discovery_backend = classic_config\n"
            + "".join(f"cluster_formation.classic_config.nodes.{peer} = {node_name(peer)}\n" for peer in self.nodes)
            + self._settings
        )
        return self._command(
            "rabbitmq-server", NODENAME=node_name(node), DIST_PORT=self._erlang_ports[node], CONFIG_FILE=settings,
            MNESIA_BASE=self.directory / f"node{node}", LOG_BASE=self.directory / "logs",
            ENABLED_PLUGINS_FILE=self.directory / "plugins",
            ALLOW_INPUT=1,  # The script then becomes the node, so that a signal to it reaches the node.
            SERVER_ADDITIONAL_ERL_ARGS=f"-noinput {ON_LOOPBACK} {NO_SPINNING}",
        )

    def ask(self, tool: str, *arguments: Argument) -> str:
        port = self._tool_port
        command = self._command(
            tool, CTL_DIST_PORT_MIN=port, CTL_DIST_PORT_MAX=port, CTL_ERL_ARGS=f"{ON_LOOPBACK} {NO_SPINNING}"
        )
        return output_of(self.directory, *command, "--quiet", "--node", node_name(0), *arguments)


@contextmanager
def new_broker(size: int) -> Iterator[Broker]:
    if not is_installed():
        raise Failure(ABSENCE)
    with scratch() as directory, ExitStack() as cleanup:
        yield Broker(directory, size, cleanup)
