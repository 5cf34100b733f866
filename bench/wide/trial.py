"""A new bag with a gateway, and what each step on it costs."""

import http.client
import json
import os
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..bag import PAYLOAD_BYTES, http_port, server_in
from ..places import LIBRARY_LOAD, TASKBAG, scratch
from ..ports import LOOPBACK
from ..process import MIB, PATIENCE_S, Argument, Failure, Process, memory_bytes, output_of

CLI, LIBRARY, HTTP, SERVER = "command line", "C++", "HTTP", "the server"


class Step(NamedTuple):
    name: str
    interface: str
    is_fixed: bool  # Its work is the same at any size.


class Cost(NamedTuple):
    wall: float
    client_cpu: float  # With that of the workers and tasks that the step starts.
    server_cpu: float
    server_peak_mib: float

    @property
    def cpu(self) -> float:
        return self.client_cpu + self.server_cpu


def client_cpu() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def cpu_of(process: Process) -> float:
    """Reads the clock that clock_getcpuclockid(3) gives. /proc counts only hundredths of a second."""
    return time.clock_gettime(~process.pid << 3 | 2)


class Trial:
    def __init__(self, directory: Path, running: ExitStack) -> None:
        self.directory = directory
        self.costs: dict[Step, Cost] = {}
        self._running = running
        self.authorization = {"Authorization": "Bearer " + self.taskbag("token", "create", "--scope", "admin").strip()}
        self._start()

    def _start(self) -> None:
        routes = self.file("routes.yaml", ["routes: [{path: /readings, queue: q, body: {level: number}}]"])
        options: list[Argument] = ["--http", f"{LOOPBACK}:0", "--routes", routes]
        self._server = self._running.enter_context(server_in(self.directory, *options))
        self._port = http_port(self._server)
        self.url = f"http://{LOOPBACK}:{self._port}"
        self._connection = self.connect()

    def _settle(self) -> None:
        """Lets the server finish what the last step left it to do, so that the next is not charged for it."""
        for _ in range(200):
            before = cpu_of(self._server)
            time.sleep(0.02)
            if cpu_of(self._server) - before < 0.001:
                return

    def file(self, name: str, parts: Iterable[str]) -> Path:
        with (self.directory / name).open("w") as file:
            file.writelines(parts)
        return self.directory / name

    @contextmanager
    def step(self, name: str, interface: str, fixed: bool = False) -> Iterator[None]:
        Path(f"/proc/{self._server.pid}/clear_refs").write_text("5")  # Resets the peak.
        start, client, served = time.perf_counter(), client_cpu(), cpu_of(self._server)
        yield
        self._note(Step(name, interface, fixed), time.perf_counter() - start, client_cpu() - client, served)

    def _note(self, step: Step, wall: float, client: float, served_before: float) -> None:
        self._settle()
        served = cpu_of(self._server) - served_before
        self.costs[step] = Cost(wall, client, served, memory_bytes(self._server.pid, "VmHWM") / MIB)

    def taskbag(self, *words: Argument, stdin: Path = Path(os.devnull)) -> str:
        return output_of(self.directory, TASKBAG, *words, stdin=stdin)

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=PATIENCE_S)
        return self._running.enter_context(closing(connection))

    def request(self, method: str, path: str, body: str | None = None, key: str = "") -> bytes:
        self._connection.request(method, path, body, self.authorization | ({"Idempotency-Key": key} if key else {}))
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise Failure(f"{method} {path} was answered with {response.status}: {content[:500]!r}")
        return content

    def json(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.request(method, path, None if body is None else json.dumps(body)))

    def worker(self, *options: Argument) -> Process:
        return Process(self.directory, TASKBAG, "worker", "--slots", 2, *options)

    def cli(self, name: str, *words: Argument, fixed: bool = False, stdin: Path = Path(os.devnull)) -> None:
        with self.step(name, CLI, fixed):
            self.taskbag(*words, stdin=stdin)

    def run(self, name: str, *words: Argument, fixed: bool = False) -> None:
        """A command that needs a worker."""
        with self.step(name, CLI, fixed), self.worker():
            self.taskbag(*words)

    def library(self, kind: str, count: int, size: Argument = PAYLOAD_BYTES, name: str = "",
                fixed: bool = False) -> None:
        with self.step(name or kind.replace("-", " "), LIBRARY, fixed):
            output_of(self.directory, LIBRARY_LOAD, kind, count, size)

    def http(self, name: str, method: str, path: str, body: str | None = None, fixed: bool = False) -> None:
        with self.step(name, HTTP, fixed):
            self.request(method, path, body)

    def pages(self, name: str, path: str, cursor: str) -> None:
        with self.step(name, HTTP):
            page = self.json("GET", path)
            while page.get("next") is not None:
                page = self.json("GET", f"{path}&{cursor}={page['next']}")

    def archive(self) -> None:
        with self.step("archive, after a second", SERVER):
            time.sleep(1.1)

    def restart(self) -> None:
        self._server.kill()
        self._running.close()
        start = time.perf_counter()
        self._start()
        self._note(Step("start after kill -9", SERVER, False), time.perf_counter() - start, 0, 0)

    def back_up_and_restore(self) -> None:
        self.cli("backup", "backup", "saved")
        self.cli("restore", "restore", "--dir", "restored", "saved")


@dataclass(frozen=True)
class Case:
    run: Callable[[Trial, int], None]
    size: int
    unit: str


@contextmanager
def new_trial() -> Iterator[Trial]:
    with scratch() as directory, ExitStack() as running:
        yield Trial(directory, running)
