"""Ports on loopback."""

import random
import socket

from .process import Failure

LOOPBACK = "127.0.0.1"


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def free_ports(count: int) -> range:
    """Neighbours, from below those that Linux gives to outgoing connections, so that a restart finds its port free."""
    for first in random.sample(range(20_000, 32_000), 100):
        ports = range(first, first + count)
        if all(map(is_free, ports)):
            return ports
    raise Failure(f"found no {count} free ports in a row")


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
