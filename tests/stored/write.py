"""Writes tests/stored/VERSION/, which tests/program/test_stored.py has every later release open.

Run it once for each release, after ./dev build, and never change what it has written for an earlier one. It works in
namespaces of its own, so that nothing of this machine gets into the files. Nothing that the test asks for expires.
"""
import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "program"), str(HERE.parents[1])]

from cluster import Cluster, ask_etcd  # noqa: E402
from harness import TASKBAG, Bag, until  # noqa: E402

PLACE = Path("/mnt")  # Tasks run here, so it must exist wherever the test runs.
ARCHIVED = 33  # More finished jobs than a server keeps in memory.
SECOND_TRY = '[ "$TASKBAG_ATTEMPT" -gt 1 ]'
LEFT_OUT = {"journal.ballast", "host", "socket"}

FLOW = {"steps": {"first": {"run": "echo first"},
                  "second": {"run": f"echo second; {SECOND_TRY} || sleep 1000", "after": ["first"]},
                  "third": {"run": "echo third", "after": ["second"]}}}
PLANNED = {"steps": {"one": {"run": "echo one", "runtime": "1s"},
                     "two": {"run": "echo two", "runtime": "1s", "after": ["one"]}}}
MACHINES = {"machines": [{"name": "box", "cores": 1, "price": 1}]}


def write_the_past(bag, is_node):
    """What ends up in the archive and the snapshot."""
    worker = bag.worker("past")
    bag("run", "--name", "finished", "--range", "1..3", "--shell", "--", "echo out {}; echo err {} >&2")
    bag("run", "--name", "failed", "--range", "1..2", "--shell", "--", f"echo try {{}}; [ {{}} = 1 ] || {SECOND_TRY}",
        status=1)
    for number in range(ARCHIVED):
        bag("run", "--name", f"small-{number}", "--", "true")
    bag("forget", "small-0")
    worker.stop()
    bag("submit", "--name", "waiting", "--on", "future", "--key", "once", "--env", "WORD=kept", "--range", "1..3",
        "--shell", "--", 'echo "$WORD" {}')
    bag("put", "mail", "early")
    bag("put", "mail", "--priority", 5, "urgent")
    bag("put", "mail", "--at", "2200-01-01T00:00:00Z", "delayed")
    bag("put", "mail", "--expires", "+100ms", "dead")
    until(lambda: bag.queues()["mail"]["dead"] == 1)
    bag("fleet", "add", "command", "--name", "rented", "--max-workers", 3, "--start", "true", "--stop", "true",
        "--worker-program", "/usr/bin/taskbag")
    # A server takes a snapshot when it stops with a long journal, and a node only when that has passed 16 MiB.
    for _ in range(40 if is_node else 1):
        bag("put", "ballast", input="x" * 500_000)
        bag("queue", "purge", "ballast")
    return bag("token", "create", "--name", "reader", "--scope", "read").stdout.strip()


def write_the_tail(bag):
    """What only the journal's last batches hold."""
    bag("put", "mail", "late")
    call = bag("call", "demo::Calculator", "add", 2, 3, "--durable").stdout.strip()
    bag.worker("doomed")
    bag("submit", PLACE / "flow.yaml")
    until(lambda: bag("log", "flow", "second").stdout == "second\n")
    return call


def fill(bag, start, is_node=False):
    server = start()
    facts = {"token": write_the_past(bag, is_node)}
    server.stop()
    server = start()
    facts["call"] = write_the_tail(bag)
    facts["results"] = {name: bag.results(name) for name in ("finished", "failed")}
    return server, facts


def pack(directory, archive):
    def neutral(entry):
        entry.uname = entry.gname = ""
        return None if Path(entry.name).name in LEFT_OUT else entry

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(directory, ".", filter=neutral)


def new_bag(name):
    (PLACE / name).mkdir()
    bag = Bag(PLACE / name)
    bag.cwd = PLACE
    bag.env = {"PATH": "/usr/bin:/bin", "TASKBAG_DIR": str(bag.directory)}
    return bag


def write(target):
    for name, content in ("flow", FLOW), ("planned", PLANNED), ("machines", MACHINES):
        (PLACE / f"{name}.yaml").write_text(json.dumps(content))
    shutil.copy(PLACE / "planned.yaml", target)

    bag = new_bag("single")
    bag("plan", "planned.yaml", "--machines", "machines.yaml", "--out", target / "plan.json")
    file_token = bag("token", "create", "--scope", "read", "--tokens", "tokens").stdout.strip()
    shutil.copy(PLACE / "tokens", target)
    server, single = fill(bag, lambda: bag.server("--listen", "127.0.0.1:7700"))
    bag("backup", target / "bag.backup")
    server.kill()
    bag.close()
    pack(bag.directory, target / "bag.tar.xz")

    # The keys, and not etcd's own files, which are large and hold its addresses.
    bag = new_bag("replicated")
    cluster = Cluster(bag)
    port = cluster.start_own_etcd()
    bag.env["TASKBAG_DIR"] = str(cluster.root / "node")
    options = ["--etcd", f"http://127.0.0.1:{port}", "--listen", "127.0.0.1:7700", "--name", "node"]
    server, replicated = fill(bag, lambda: cluster.start("node", args=options).servers["node"], is_node=True)
    server.kill()
    pairs = ask_etcd(port, "range", key="AA==", range_end="AA==")["kvs"]
    assert b"taskbag/snapshot" in [base64.b64decode(pair["key"]) for pair in pairs]
    (cluster.root / "node/etcd-keys.json").write_text(json.dumps({pair["key"]: pair["value"] for pair in pairs}))
    bag.close()
    pack(cluster.root / "node", target / "node.tar.xz")

    facts = {"place": str(PLACE), "file_token": file_token, "bag": single, "node": replicated}
    (target / "facts.json").write_text(json.dumps(facts) + "\n")


def main():
    if os.getpid() != 1:
        unshare = ["unshare", "--map-root-user", "--uts", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
        sys.exit(subprocess.call([*unshare, sys.executable, "-B", __file__]))
    target = HERE / subprocess.check_output([TASKBAG, "--version"], text=True).split()[1]
    target.mkdir()
    socket.sethostname("sample")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "tmpfs", PLACE], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    write(target)


if __name__ == "__main__":
    main()
