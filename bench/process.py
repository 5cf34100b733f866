"""Programs that a benchmark starts, watches and ends."""

import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

Argument = str | int | Path

PATIENCE_S = 300
MIB = 1024 * 1024

# The user's settings must not change a result, or point a benchmark at a real bag.
SETTINGS = ("TASKBAG", "MAKE", "RABBITMQ", "ERL_")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}


class Failure(Exception):
    """A program did not do what the benchmark asked of it."""


def seconds_in(variable: str, default: int) -> int:
    text = os.environ.get(variable, str(default))
    if not text.isdecimal() or int(text) == 0:
        raise Failure(f"{variable} is {text!r}, and must be a whole number above 0")
    return int(text)


def wait_for(condition: Callable[[], bool], what: str, patience_s: float = 60) -> None:
    """A Failure of the condition means not yet."""
    deadline = time.perf_counter() + patience_s
    obstacle = ""
    while time.perf_counter() < deadline:
        try:
            if condition():
                return
        except Failure as failure:
            obstacle = f": {failure}"
        time.sleep(0.05)
    raise Failure(f"waited {patience_s} s for {what}{obstacle}")


def memory_bytes(pid: int, field: str) -> int:
    """`field` is VmRSS for the resident memory now, or VmHWM for its peak."""
    status = Path(f"/proc/{pid}/status")
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines()) if status.exists() else {}
    if field not in fields:
        raise Failure(f"process {pid} has died")
    return int(fields[field].split()[0]) * 1024


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return [pid, *(member for child in children for member in family(int(child)))]


def written_to(file: IO[bytes]) -> str:
    """Reads without moving the offset, which the writer shares."""
    return os.pread(file.fileno(), MIB, 0).decode(errors="replace")


class Process:
    """A program that runs until the end of its `with` block at the latest."""

    def __init__(self, directory: Path, *command: Argument, stdin: Path = Path(os.devnull)) -> None:
        self.directory = directory
        self._command = [str(word) for word in command]
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        with stdin.open("rb") as source:
            self.started = time.perf_counter()
            self._child = subprocess.Popen(
                self._command, cwd=directory, env=ENVIRONMENT, stdin=source, stdout=self._stdout, stderr=self._stderr
            )
        self.pid = self._child.pid
        self._exit = os.pidfd_open(self.pid)  # Popen.wait polls when given a timeout, which would blur short timings.

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.terminate()
        self.ends_within(10)
        self.kill()
        os.close(self._exit)
        self._stdout.close()
        self._stderr.close()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._exit], [], [], seconds)[0])

    def stdout(self) -> str:
        return written_to(self._stdout)

    def stderr(self) -> str:
        return written_to(self._stderr)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            if self.ends_within(0.001) or self._time_left() == 0:
                raise self._failure("did not become ready")

    def watch(self, sample: Callable[[], int]) -> int:
        """The highest sample, of ten a second until the program ends."""
        peak = sample()
        while not self.ends_within(0.1) and self._time_left() > 0:
            peak = max(peak, sample())
        return peak

    def output(self) -> str:
        """Waits for the program to succeed."""
        if not self.ends_within(self._time_left()):
            raise self._failure(f"took more than {PATIENCE_S} s")
        if status := self._child.wait():
            raise self._failure(f"exited with status {status}")
        return written_to(self._stdout)

    def _time_left(self) -> float:
        return max(0, self.started + PATIENCE_S - time.perf_counter())

    def _failure(self, what: str) -> Failure:
        last_words = (self.stderr() or written_to(self._stdout))[-2000:]
        return Failure(f"`{' '.join(self._command[:12])}` {what}\n{last_words}")


def output_of(directory: Path, *command: Argument, stdin: Path = Path(os.devnull)) -> str:
    with Process(directory, *command, stdin=stdin) as process:
        return process.output()


def numbers_from(directory: Path, *command: Argument) -> dict[str, float]:
    """For a program that prints one JSON object of numbers."""
    return dict(json.loads(output_of(directory, *command)))


def seconds_for(directory: Path, *command: Argument) -> float:
    with Process(directory, *command) as process:
        process.output()
        return time.perf_counter() - process.started
