"""Request/reply through a NATS server on loopback, in each of the set-ups that may be its fastest."""

import os
from dataclasses import dataclass

from .peers import version_of
from .places import NATS, PEER_LOAD, scratch
from .ports import LOOPBACK, free_ports, listens
from .process import Process, numbers_from

# By default NATS refuses a message of over 1 MiB, and drops a client that is 64 MiB behind.
LIMITS = "max_payload: 8MB\nmax_pending: 1GB\n"
RARE_COLLECTIONS = "GOGC=800"  # With so small a heap, Go's default would collect garbage all the time.


@dataclass(frozen=True)
class Nats:
    threads: int

    def __str__(self) -> str:
        return f"NATS {version_of(NATS)} on {self.threads} thread{'s' if self.threads > 1 else ''}"

    def call(self, calls: int, size: int, subjects: int, window: int) -> dict[str, float]:
        """The counterpart of `taskbag bench rpc`, against a new server."""
        [port] = free_ports(1)
        settings = [RARE_COLLECTIONS, f"GOMAXPROCS={self.threads}"]
        with scratch() as directory:
            (directory / "nats.conf").write_text(f"listen: {LOOPBACK}:{port}\n{LIMITS}")
            with Process(directory, "env", *settings, NATS, "--config", "nats.conf") as server:
                server.wait_until(lambda: listens(port))
                return numbers_from(directory, PEER_LOAD, "rpc", "nats", port, calls, size, window, subjects)


def nats_setups() -> list[Nats]:
    """A single thread has no other to wake, which can be worth more than the other cores."""
    return [Nats(threads) for threads in sorted({1, len(os.sched_getaffinity(0))})]
