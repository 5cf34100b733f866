"""taskbag servers. A command that runs in a server's directory reaches it, through the default ./.taskbag."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .places import TASKBAG, scratch
from .process import Argument, Process, numbers_from

PAYLOAD_BYTES = 100


@contextmanager
def server_in(directory: Path, *options: Argument) -> Iterator[Process]:
    with Process(directory, TASKBAG, "server", *options) as server:
        server.wait_until(lambda: "taskbag: ready" in server.stderr())
        yield server


def http_port(server: Process) -> int:
    return int(re.findall(r"http://.*:(\d+)", server.stderr())[0])


@contextmanager
def new_server() -> Iterator[Process]:
    with scratch() as directory, server_in(directory) as server:
        yield server


def load_command(kind: str, tasks: int, backlog: int = 0) -> list[Argument]:
    command: list[Argument] = [TASKBAG, "bench", kind, "--tasks", tasks, "--size", PAYLOAD_BYTES, "--json"]
    return [*command, "--backlog", backlog] if backlog else command


def load(kind: str, tasks: int, backlog: int = 0) -> dict[str, float]:
    """Runs `taskbag bench KIND` against a new server."""
    with new_server() as server:
        return numbers_from(server.directory, *load_command(kind, tasks, backlog))
