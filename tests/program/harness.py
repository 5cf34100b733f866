"""Drives the real program. Every process that a test starts is ended with it."""
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TASKBAG = Path(os.environ.get("TASKBAG", ROOT / "build/taskbag")).resolve()
PATIENCE = 60  # Seconds. Only a failing test waits this long.


def shared(name):
    """A public sample file. The test is skipped where they are absent."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path


def until(condition, what="the condition", patience=PATIENCE):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def free_ports(count):
    """Ports of loopback on which nobody listens now."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def await_file(name):
    """A shell command that waits for a file to exist."""
    return f"until [ -e {name} ]; do sleep 0.01; done"


class Process:
    """A command in the background, with its output in files."""

    def __init__(self, argv, stem, **options):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "start_new_session": True}
            self.popen = subprocess.Popen(argv, **(defaults | options))
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def is_running(self):
        return self.popen.poll() is None

    def signal(self, number):
        self.popen.send_signal(number)

    def interrupt(self):
        """As Ctrl-C does: to the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def wait(self):
        return self.popen.wait(PATIENCE)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def await_stderr(self, text):
        until(lambda: not self.is_running or text in self.stderr, f"{text!r} on stderr")
        assert text in self.stderr


class Bag:
    """A working directory, with a bag in its default place."""

    def __init__(self, place):
        self.cwd = place / "work"
        self.cwd.mkdir()
        self.directory = self.cwd / ".taskbag"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("TASKBAG_", "SLURM_"))}
        self.prefix = []  # A command that every process is started through.
        self._place = place
        self._processes = []

    def __truediv__(self, name):
        return self.cwd / name

    def __call__(self, *args, status=0, env=None, **options):
        """Runs taskbag to its end, and checks its exit status unless that is None."""
        defaults = {"cwd": self.cwd, "text": True, "capture_output": True, "timeout": PATIENCE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        argv = [*self.prefix, TASKBAG, *map(str, args)]
        done = subprocess.run(argv, env=self.env | (env or {}), **(defaults | options))
        assert status is None or done.returncode == status, f"{args}: exit {done.returncode}\n{done.stderr}"
        return done

    def spawn(self, *argv, env=None, **options):
        """Starts any program in the background."""
        stem = self._place / f"process-{len(self._processes)}"
        options.setdefault("cwd", self.cwd)
        argv = [*self.prefix, *map(str, argv)]
        self._processes.append(Process(argv, stem, env=self.env | (env or {}), **options))
        return self._processes[-1]

    def start(self, *args, **options):
        return self.spawn(TASKBAG, *args, **options)

    def server(self, *args, **options):
        process = self.start("server", *args, **options)
        process.await_stderr("taskbag: ready")
        return process

    def worker(self, name, *args, slots=2, **options):
        process = self.start("worker", "--name", name, "--slots", slots, *args, **options)
        until(lambda: name in self.workers() or not process.is_running, f"worker {name}")
        return process

    def json(self, command, *args, **options):
        return json.loads(self(command, "--json", *args, **options).stdout)

    def job(self, name):
        return self.json("status", name, status=None)["jobs"][0]

    def results(self, name):
        done = self("results", name, "--format", "jsonl", status=None)
        assert done.returncode in (0, 1), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def workers(self):
        return {worker["name"]: worker for worker in self.json("workers")["workers"]}

    def queues(self):
        return {queue["name"]: queue for queue in self.json("queue", "list")["queues"]}

    def write(self, name, text):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def script(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)
        return f"./{name}"

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            print(f"--- {process.popen.args}\n{process.stderr[-3000:]}")  # Shown if the test failed.


class SmallDisk:
    """A tmpfs over the bag's directory, in a mount namespace that the bag's later processes join."""

    def __init__(self, bag, size):
        bag.directory.mkdir(mode=0o700)
        script = f"mount -t tmpfs -o size={size},mode=700 tmpfs .taskbag && echo mounted >&2 && exec sleep infinity"
        holder = bag.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", script)
        until(lambda: "mounted\n" == holder.stderr or not holder.is_running, "the mount")
        if not holder.is_running:
            pytest.skip(f"mounting a tmpfs is not permitted: {holder.stderr}")
        bag.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials", "--wd"]
        self.path = Path(f"/proc/{holder.pid}/root{bag.directory}")  # As the test itself reaches it.

    def fill(self, leaving=0):
        """Takes all the room but that many bytes."""
        with (self.path / "filler").open("ab", buffering=0) as filler:
            with pytest.raises(OSError, match="No space left"):
                while True:
                    filler.write(bytes(65536))
            filler.truncate(filler.tell() - leaving)

    def free(self):
        (self.path / "filler").unlink()
