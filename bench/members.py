"""Finds the etcd members that taskbag's nodes have started."""

import os
from contextlib import suppress
from pathlib import Path


def members_under(directory: Path) -> list[int]:
    """Their pids. A member that has outlived a server is not the child of the next, so it is known by its data."""
    option = os.fsencode(f"\0--data-dir={directory.resolve()}/")
    pids = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if option in file.read_bytes():
                pids.append(int(file.parent.name))
    return pids
