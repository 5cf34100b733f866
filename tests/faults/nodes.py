"""A real cluster on those hosts, each node on a small disk of its own."""
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path

from network import PORT, address

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "program"), str(TESTS.parent)]

import harness  # noqa: E402

from bench.members import members_under  # noqa: E402

PATIENCE = 90  # Seconds. Only a failing run waits this long.
until = partial(harness.until, patience=PATIENCE)


class Node:
    def __init__(self, cluster, host):
        self.host = host
        self.name = f"node{host + 1}"
        self._cluster = cluster
        self._disk = cluster.place / f"disk{host}"
        self._disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=700m,mode=700", "tmpfs", self._disk], check=True)
        self.directory = Path(shutil.move(cluster.place / "cluster" / self.name, self._disk))
        self.log = cluster.place / f"{self.name}.log"
        self.server = None

    def start(self):
        with self.log.open("ab") as log:
            command = self._cluster.command(self.host, "server", "--dir", self.directory, "--lease", "2m")
            self.server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def end(self, number=signal.SIGKILL):
        self.server.send_signal(number)
        self.server.wait(PATIENCE)
        self.server = None

    def signal_member(self, number):
        for pid in members_under(self.directory):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def wipe(self):
        self.end()
        until(lambda: self.signal_member(signal.SIGKILL) or not members_under(self.directory), "etcd to die")
        for data in self.directory / "etcd", self.directory / "logs":
            shutil.rmtree(data, ignore_errors=True)

    def fill_disk(self):
        with (self._disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))

    def free_disk(self):
        (self._disk / "filler").unlink(missing_ok=True)

    def votes(self):
        tls = ssl.create_default_context(cafile=self.directory / "tls/authority.crt")
        tls.load_cert_chain(self.directory / "tls/own.crt", self.directory / "tls/own.key")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        try:
            with opener.open(f"https://{address(self.host)}:{PORT + 1}/metrics", timeout=2) as reply:
                metrics = reply.read().decode().splitlines()
        except OSError:
            return False
        return "etcd_server_is_learner 0" in metrics and "etcd_server_has_leader 1" in metrics


class Cluster:
    def __init__(self, taskbag, network, place):
        self.place = place
        self.network = network
        self._taskbag = taskbag
        addresses = [f"{address(host)}:{PORT}" for host in range(3)]
        subprocess.run([taskbag, "cluster", "init", "--dir", place / "cluster", *addresses],
                       check=True, capture_output=True)
        self.nodes = [Node(self, host) for host in range(3)]
        os.environ["TASKBAG_ACCESS"] = str(place / "cluster/access.json")

    def command(self, host, *words):
        own_bag = ["env", "--unset=TASKBAG_ACCESS"] if "--dir" in words else []
        return [*self.network.on(host), *own_bag, self._taskbag, *map(str, words)]

    def run(self, host, *words, **options):
        defaults = {"capture_output": True, "text": True, "cwd": self.place, "input": ""}
        return subprocess.run(self.command(host, *words), **(defaults | options))

    def status(self, *options):
        nodes = json.loads(self.run(None, "cluster", "status", "--json", *options).stdout or "{}").get("nodes", [])
        return {node["name"]: node for node in nodes}

    def leader(self):
        """The node that leads in the highest epoch, and that epoch."""
        status = self.status()
        claims = [(status[node.name]["epoch"], node.host) for node in self.nodes
                  if status.get(node.name, {}).get("role") == "leader"]
        return (self.nodes[max(claims)[1]], max(claims)[0]) if claims else None

    def is_whole(self):
        roles = sorted(node["role"] for node in self.status().values())
        return roles == ["follower", "follower", "leader"] and all(node.votes() for node in self.nodes)
