"""Three taskbag nodes on loopback, each with its etcd member, as `taskbag cluster init` sets them up."""

import json
import os
import signal
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from .bag import load_command
from .members import members_under
from .places import TASKBAG, scratch
from .ports import LOOPBACK, free_ports
from .process import Argument, Failure, Process, output_of, wait_for

SIZE = 3
PORTS_OF_A_NODE = 3
ROOT = "cluster"
ACCESS = ["--access", f"{ROOT}/access.json"]


class Node:
    def __init__(self, directory: Path, port: int, cleanup: ExitStack) -> None:
        self.name = directory.name
        self._directory = directory
        self._port = port
        self._cleanup = cleanup
        cleanup.callback(self._end_member)
        self.server = self._start()

    def restart(self) -> None:
        self.server.kill()
        self.server = self._start()

    def member_pid(self) -> int:
        for pid in members_under(self._directory):
            return pid
        raise Failure(f"{self.name} has no etcd member\n{self.server.stderr()}")

    def member_metric(self, name: str) -> float:
        tls = self._directory / "tls"
        context = ssl.create_default_context(cafile=tls / "authority.crt")
        context.load_cert_chain(tls / "own.crt", tls / "own.key")
        try:
            with closing(HTTPSConnection(LOOPBACK, self._port + 1, context=context, timeout=30)) as connection:
                connection.request("GET", "/metrics")
                lines = connection.getresponse().read().decode().splitlines()
        except (OSError, HTTPException) as error:
            raise Failure(f"the etcd member of {self.name} does not answer: {error}") from error
        return {line.split()[0]: float(line.split()[1]) for line in lines if line.startswith(f"{name} ")}[name]

    def _start(self) -> Process:
        server = self._cleanup.enter_context(Process(self._directory, TASKBAG, "server", "--dir", self._directory))
        self._cleanup.callback(server.kill)  # It may be stopped, and deaf to anything else.
        return server

    def _end_member(self) -> None:
        with suppress(Failure, ProcessLookupError):
            os.kill(self.member_pid(), signal.SIGKILL)


class Cluster:
    def __init__(self, directory: Path, cleanup: ExitStack) -> None:
        self.directory = directory
        ports = free_ports(SIZE * PORTS_OF_A_NODE)[::PORTS_OF_A_NODE]
        self._administer("init", *(f"{LOOPBACK}:{port}" for port in ports))
        self.nodes = [Node(directory / ROOT / f"node{number}", port, cleanup) for number, port in enumerate(ports, 1)]
        self.settle()

    def statuses(self) -> list[dict[str, Any]]:
        return list(json.loads(self._administer("status", "--json"))["nodes"])

    def settle(self) -> None:
        """Waits until one node leads and the others follow, and likewise their members."""

        def is_whole() -> bool:
            roles = sorted(status["role"] for status in self.statuses())
            are_members_led = all(node.member_metric("etcd_server_has_leader") for node in self.nodes)
            return are_members_led and roles == ["follower"] * (SIZE - 1) + ["leader"]

        wait_for(is_whole, "the nodes to agree on a leader")

    def leader(self) -> Node:
        leading = [status["name"] for status in self.statuses() if status["role"] == "leader"]
        return only([node for node in self.nodes if node.name in leading], "nodes")

    def etcd_leader(self) -> Node:
        return only([node for node in self.nodes if node.member_metric("etcd_server_is_leader")], "etcd members")

    def transfer(self, heir: Node) -> None:
        self._administer("transfer", heir.name)
        self.settle()

    def _administer(self, *arguments: Argument) -> str:
        return output_of(self.directory, TASKBAG, "cluster", *arguments, "--dir", ROOT)


def only(leaders: list[Node], kind: str) -> Node:
    if len(leaders) != 1:
        raise Failure(f"{len(leaders)} {kind} lead, although nothing has happened to them")
    return leaders[0]


def remote_load_command(tasks: int) -> list[Argument]:
    return [*load_command("queue", tasks), *ACCESS]


@contextmanager
def new_cluster() -> Iterator[Cluster]:
    with scratch() as directory, ExitStack() as cleanup:
        yield Cluster(directory, cleanup)
