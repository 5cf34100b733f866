"""Hosts that share no files with the bag: each has a network namespace, and a mount namespace that hides the job."""
import itertools
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
from harness import TASKBAG, until

SERVER = "10.78.0.1"


def hold(bag, *unshare, script="true"):
    """The pid of a process that keeps new namespaces alive."""
    holder = bag.spawn("unshare", *unshare, "sh", "-c", f"{script} && echo made >&2 && exec sleep infinity", cwd="/")
    until(lambda: holder.stderr == "made\n" or not holder.is_running, "the namespaces")
    if not holder.is_running:
        pytest.skip(f"namespaces are not permitted: {holder.stderr}")
    return holder.pid


class Islands:
    """Moves the bag's later processes into a network of their own, and starts its server there."""

    def __init__(self, bag):
        self._bag = bag
        self._numbers = itertools.count(1)
        network = f"ip link set lo up && ip address add {SERVER}/32 dev lo"
        mainland = hold(bag, "--map-root-user", "--net", script=network)
        bag.prefix = ["nsenter", f"--target={mainland}", "--user", "--net", "--preserve-credentials"]
        bag.server("--listen", f"{SERVER}:7700")
        self._access = shutil.copy(bag.directory / "worker-access.json", bag.cwd.parent)

    def worker(self, name):
        bag, number = self._bag, next(self._numbers)
        island = hold(bag, "--net", "--mount", script=f"mount -t tmpfs tmpfs {bag.cwd}")
        there = ["nsenter", f"--target={island}", "--net", "--mount"]
        for where, command in [([], f"link add name to{number} type veth peer name eth0 netns {island}"),
                               ([], f"address add 10.78.{number}.1/24 dev to{number}"),
                               ([], f"link set to{number} up"),
                               (there, f"address add 10.78.{number}.2/24 dev eth0"),
                               (there, "link set eth0 up"),
                               (there, f"route add default via 10.78.{number}.1")]:
            subprocess.run([*bag.prefix, *where, "ip", *command.split()], check=True)
        assert subprocess.check_output([*bag.prefix, *there, "ls", "-A", bag.cwd]) == b""
        process = bag.spawn(*there, TASKBAG, "worker", "--access", self._access, "--name", name, "--slots", 2,
                            "--sandbox", bag.cwd.parent / name)
        process.await_stderr("Joined as")
        return process


class Wire:
    """Stands for the bag in another directory, and lets a test see and change each frame that passes."""

    def __init__(self, bag):
        self.directory = bag.cwd.parent / "wire"
        self.directory.mkdir(mode=0o700)
        self.up = self.down = lambda frame: frame  # None ends the connection.
        self._bag = bag
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.directory / "socket"))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect_ex(str(self._bag.directory / "socket"))
                for ends in ((near, far, "up"), (far, near, "down")):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, direction):
        with suppress(OSError), source.makefile("rb") as frames:
            while header := frames.read(4):
                frame = getattr(self, direction)(frames.read(int.from_bytes(header, "little")))
                if frame is None:
                    break
                sink.sendall(header + frame)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
