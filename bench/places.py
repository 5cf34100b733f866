"""Where the programs are, and where the benchmarks write."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(os.environ.get("TASKBAG_BUILD", "build")).resolve()
ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
TASKBAG = BUILD / "taskbag"
LIBRARY_LOAD = BUILD / "bench/library_load"
PEER_LOAD = BUILD / "bench/peer_load"
SHARING_LOAD = BUILD / "bench/sharing_load"
WORKER_LOAD = BUILD / "bench/worker_load"
DEBIAN_REDIS = BUILD / "peers/debian/usr/bin/redis-server"
CONDA_REDIS = BUILD / "peers/conda/bin/redis-server"
RABBITMQ = BUILD / "peers/rabbitmq"
NATS = BUILD / "peers/nats/usr/sbin/nats-server"
NGINX = BUILD / "peers/nginx/usr/sbin/nginx"
GEARMAN = BUILD / "peers/debian/usr/sbin/gearmand"
PARALLEL = BUILD / "peers/debian/usr/bin/parallel"


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty directory. It is not under /tmp, which may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=BUILD) as name:
        yield Path(name)
