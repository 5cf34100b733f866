"""Replicated servers on loopback. Every etcd that a test causes is ended with it."""
import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import socket

from harness import PATIENCE, TASKBAG, is_alive, until

from bench.members import members_under

ETCD = os.environ.get("TASKBAG_ETCD") or shutil.which("etcd") or TASKBAG.parent / "etcd/usr/bin/etcd"
PORTS = range(20001, 32000, 3)  # Below those that the kernel gives to outgoing connections.


class Ports:
    """Hands out runs of three free ports, which no other test takes until close()."""

    def __init__(self):
        self._claims = contextlib.ExitStack()

    def take(self, runs=1):
        for first in random.SystemRandom().sample(PORTS, 200):
            with contextlib.suppress(OSError):
                for run in range(first, first + 3 * runs, 3):
                    self._claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0taskbag-test-port-{run}")
                for port in range(first, first + 3 * runs):
                    socket.create_server(("127.0.0.1", port)).close()
                return first
        raise OSError("found no free ports")

    def close(self):
        self._claims.close()


def ask_etcd(port, method, **fields):
    """A call of its key-value service, with bytes in base64."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("POST", f"/v3/kv/{method}", json.dumps(fields))
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        return json.load(reply)


def kill_and_await(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid), f"the end of process {pid}")


class Cluster:
    """Makes the bag's directory a cluster's root, so that the bag's commands and workers go to the cluster."""

    def __init__(self, bag):
        self.bag = bag
        self.root = bag.directory
        self.servers = {}  # The newest process of each node, by name.
        self.ports = Ports()
        self._started = []

    def new_address(self):
        return f"127.0.0.1:{self.ports.take()}"

    def start_own_etcd(self, port=None):
        """One that is no node's member, for --etcd. Returns its port."""
        port = port or self.ports.take()
        url = f"http://127.0.0.1:{port}"
        self.bag.spawn(ETCD, f"--data-dir={self.root.resolve()}/theirs", "--listen-client-urls", url,
                       "--advertise-client-urls", url, "--listen-peer-urls", f"http://127.0.0.1:{port + 1}")
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, "etcd")
        return port

    def init(self, count=3, addresses=None):
        self.bag("cluster", "init", *(addresses or [self.new_address() for _ in range(count)]))
        return self

    @property
    def addresses(self):
        return {node["name"]: node["address"] for node in json.loads((self.root / "cluster.json").read_text())["nodes"]}

    @property
    def names(self):
        return list(self.addresses)

    def launch(self, name, *args, **options):
        """Starts a node's server, and does not wait for it."""
        self.servers[name] = self.bag.start("server", "--dir", self.root / name, *args, **options)
        self._started.append(self.servers[name])
        return self.servers[name]

    def start(self, *names, args=(), **options):
        """Starts these nodes, or all, and waits until they are ready."""
        for server in [self.launch(name, *args, **options) for name in names or self.names]:
            server.await_stderr("taskbag: ready")
        return self

    def stop(self, name):
        assert self.servers[name].stop() == 0, self.servers[name].stderr

    def kill(self, name, with_etcd=False):
        self.servers[name].kill()
        if with_etcd:
            self.kill_etcd(name)

    def etcd_pid(self, name):
        return next(iter(members_under(self.root / name)), None)

    def kill_etcd(self, name):
        for pid in members_under(self.root / name):
            kill_and_await(pid)

    def wipe(self, name):
        """Kills a node, and deletes its member's data."""
        self.kill(name, with_etcd=True)
        shutil.rmtree(self.root / name / "etcd")

    def status(self, *args):
        return {node["name"]: node for node in self.bag.json("cluster", "status", *args, status=None)["nodes"]}

    def roles(self):
        return {name: node["role"] for name, node in self.status().items()}

    def leader(self):
        """Waits for one, and returns its name."""
        return until(lambda: self.bag.json("cluster", "status", status=None)["leader"], "a leader")

    def followers(self):
        leader = self.leader()
        return [name for name in self.names if name != leader]

    def verify(self):
        """Waits until the nodes that are up have reached one batch, and checks that they hold the same."""
        def replicas():
            nodes = [node for node in self.status("--verify").values() if node["role"] != "down"]
            return len({node["sequence"] for node in nodes}) == 1 and all(node["hash"] for node in nodes) and nodes
        nodes = until(replicas, "the replicas to reach one batch")
        assert len({node["hash"] for node in nodes}) == 1, nodes

    def close(self):
        for server in self._started:  # First, or they would start their members again.
            server.kill()
        for pid in members_under(self.root):
            kill_and_await(pid)
        for log in sorted(self.root.glob("*/etcd.log")):
            print(f"--- {log}\n{log.read_text(errors='replace')[-1500:]}")  # Shown if the test failed.
            shutil.rmtree(log.parent / "etcd", ignore_errors=True)  # Its write-ahead log takes 128 MB from the start.
        self.ports.close()
