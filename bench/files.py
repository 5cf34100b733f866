"""How fast a large file reaches a sandboxed worker over TLS, beside OpenSSL's own copy, and what a second use sends."""

import os
from collections.abc import Callable
from pathlib import Path

from .bag import server_in
from .figures import Figure
from .places import TASKBAG, scratch
from .ports import LOOPBACK, free_ports, listens
from .process import MIB, Failure, Process, memory_bytes, output_of, seconds_for
from .rounds import medians

SIZE = 2000 * 1000 * 1000
BLOCK = 1000 * 1000
FLOW = f"steps: {{use: {{inputs: large, run: 'test $(stat -c %s large) = {SIZE}'}}}}"
TLS = ["-tls1_3", "-ciphersuites", "TLS_AES_128_GCM_SHA256"]


def write_large_file(directory: Path) -> None:
    block = os.urandom(BLOCK)
    with (directory / "large").open("wb") as file:
        for _ in range(SIZE // BLOCK):
            file.write(block)
        os.fsync(file.fileno())


def bytes_sent_from(directory: Path, port: int) -> int:
    """By the kernel's count, over the connections that are open."""
    words = output_of(directory, "ss", "-tiH", f"sport = :{port}").split()
    return sum(int(word.split(":")[1]) for word in words if word.startswith("bytes_sent:"))


def openssl(home: Path) -> float:
    (port,) = free_ports(1)
    address = f"{LOOPBACK}:{port}"
    with Process(home, "openssl", "s_server", "-quiet", "-WWW", "-accept", address, "-cert", "cert", "-key", "key",
                 *TLS) as server, scratch() as target:
        server.wait_until(lambda: listens(port))
        fetch = f"echo 'GET /large HTTP/1.0' | openssl s_client -quiet -connect {address} {' '.join(TLS)} > copy"
        seconds = seconds_for(target, "sh", "-c", fetch)
        if (target / "copy").stat().st_size < SIZE:
            raise Failure("openssl did not copy the whole file")
        return SIZE / BLOCK / seconds


def taskbag(home: Path, extras: dict[str, float]) -> float:
    """From the start of `run` to its end, with a server that has yet to hash the file."""
    (port,) = free_ports(1)
    with scratch() as bag, server_in(bag, "--listen", f"{LOOPBACK}:{port}") as server:
        access = bag / ".taskbag/worker-access.json"
        with Process(bag, TASKBAG, "worker", "--access", access, "--sandbox", "sandbox") as worker:
            worker.wait_until(lambda: "Joined" in worker.stderr())
            run = (TASKBAG, "run", "--dir", bag / ".taskbag", "flow.yaml")
            seconds = seconds_for(home, *run)
            first = bytes_sent_from(bag, port)
            if first < SIZE:
                raise Failure(f"ss counted only {first} bytes of the first use")
            extras["again"] = seconds_for(home, *run)
            extras["sent"] = bytes_sent_from(bag, port) - first
            extras["memory"] = max(memory_bytes(process.pid, "VmHWM") for process in (server, worker)) / MIB
            return SIZE / BLOCK / seconds


def measure() -> list[Figure]:
    extras: dict[str, float] = {}
    with scratch() as home:
        write_large_file(home)
        (home / "flow.yaml").write_text(FLOW)
        output_of(home, "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=bench",
                  "-keyout", "key", "-out", "cert")
        copies: dict[str, Callable[[], float]]
        copies = {"taskbag": lambda: taskbag(home, extras), "openssl": lambda: openssl(home)}
        rates = medians(list(copies), lambda name: copies[name]())
    return [
        Figure("A 2 GB input to a sandbox, over TLS", rates["taskbag"], "MB/s", "openssl s_client to a file",
               rates["openssl"], at_least=0.5),
        Figure("Its second use: all that the server sends", extras["sent"], "bytes", at_most=2000),
        Figure("Its second use: the whole run", extras["again"] * 1000, "ms"),
        Figure("Peak memory of the server or the worker", extras["memory"], "MiB", at_most=64),
    ]
