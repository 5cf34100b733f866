"""Redis and Gearman, in each of the set-ups that may be their fastest."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .bag import PAYLOAD_BYTES
from .places import BUILD, CONDA_REDIS, DEBIAN_REDIS, GEARMAN, PEER_LOAD, scratch
from .ports import LOOPBACK, free_ports, listens
from .process import Argument, Process, numbers_from, output_of

REDIS_SOCKET = "redis.sock"  # Relative, since the whole path may be too long for a socket's address.


class Peer(Protocol):
    def load(self, kind: str, tasks: int, backlog: int = 0) -> dict[str, float]:
        """The counterpart of bag.load."""


def version_of(program: Path) -> str:
    return str(re.findall(r"\d+\.\d+", output_of(BUILD, program, "--version"))[0])


def load_new_server(command: list[Argument], port: int, arguments: list[Argument]) -> dict[str, float]:
    with scratch() as directory, Process(directory, *command) as server:
        server.wait_until(lambda: listens(port))
        if "--unixsocket" in command:
            server.wait_until((directory / REDIS_SOCKET).exists)
        return numbers_from(directory, PEER_LOAD, *arguments)


@dataclass(frozen=True)
class Redis:
    """Lists, synced before each reply, and spared the cost of ever compacting their log."""

    program: Path
    over_tcp: bool
    window: int

    def __str__(self) -> str:
        window = f", window {self.window:,}" if self.window > 1 else ""
        return f"Redis {version_of(self.program)} ({'TCP' if self.over_tcp else 'Unix socket'}{window})"

    def load(self, kind: str, tasks: int, backlog: int = 0) -> dict[str, float]:
        [port] = free_ports(1)
        command: list[Argument] = [
            self.program, "--bind", LOOPBACK, "--port", port, "--unixsocket", REDIS_SOCKET, "--save", "",
            "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", 0,
        ]
        address: Argument = port if self.over_tcp else REDIS_SOCKET
        return load_new_server(command, port, [kind, "redis", address, tasks, PAYLOAD_BYTES, self.window, backlog])


@dataclass(frozen=True)
class Gearman:
    """Background jobs, in memory only."""

    window: int

    def __str__(self) -> str:
        return f"Gearman {version_of(GEARMAN)}, not durable (window {self.window:,})"

    def load(self, kind: str, tasks: int, backlog: int = 0) -> dict[str, float]:
        [port] = free_ports(1)
        command: list[Argument] = [
            GEARMAN, "--listen", LOOPBACK, "--port", port, "--threads", 1, "--hashtable-buckets", 65521,
            "--config-file", "/dev/null", "--pid-file", "gearman.pid", "--log-file", "stderr", "--verbose", "ERROR",
        ]
        return load_new_server(command, port, [kind, "gearman", port, tasks, PAYLOAD_BYTES, self.window, backlog])


def redis_setups(*windows: int) -> list[Peer]:
    programs = [DEBIAN_REDIS, CONDA_REDIS] if CONDA_REDIS.exists() else [DEBIAN_REDIS]
    return [Redis(program, tcp, window) for program in programs for tcp in (True, False) for window in windows]


def gearman_setups(*windows: int) -> list[Peer]:
    return [Gearman(window) for window in windows]
