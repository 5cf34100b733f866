"""What earlier releases have stored is opened whole, and what later ones might store is refused and left alone."""
import json
import shutil
import socket
import sqlite3
import struct
import tarfile
from contextlib import closing

import pytest
from cluster import ask_etcd
from harness import PATIENCE, ROOT, TASKBAG, until
from web import Web, start_gateway

RELEASES = sorted(path.parent for path in ROOT.glob("tests/stored/*/facts.json"))  # See tests/stored/write.py.
CALCULATOR = TASKBAG.parent / "examples/calculator"
SHORT_LEASE = ["--lease", "3s"]  # The worker that was running a task will not come back.

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def facts_of(release):
    return json.loads((release / "facts.json").read_text())


def unpack(archive, directory):
    with tarfile.open(archive) as packed:
        packed.extractall(directory)


def open_bag(bag, cluster, release):
    unpack(release / "bag.tar.xz", bag.directory)
    old = json.loads((bag.directory / "read-access.json").read_text())
    bag.server("--listen", "127.0.0.1:0", *SHORT_LEASE)
    addresses = json.loads((bag.directory / "access.json").read_text())["addresses"]
    bag.write("old.json", json.dumps(old | {"addresses": addresses})).chmod(0o600)
    bag("queue", "list", "--access", "old.json")
    return facts_of(release)["bag"]


def open_backup(bag, cluster, release):
    bag("restore", release / "bag.backup")
    bag.server("--listen", "127.0.0.1:0")
    return facts_of(release)["bag"]


def open_cluster(bag, cluster, release):
    bag.env["TASKBAG_DIR"] = str(node := cluster.root / "node")
    unpack(release / "node.tar.xz", node)
    port = cluster.start_own_etcd()
    for key, value in json.loads((node / "etcd-keys.json").read_text()).items():
        ask_etcd(port, "put", key=key, value=value)
    cluster.start("node", args=["--etcd", f"http://127.0.0.1:{port}", "--listen", cluster.new_address(), *SHORT_LEASE])
    return facts_of(release)["node"]


def test_this_release_has_stored_a_sample(bag):
    assert bag("--version").stdout.split()[1] in [release.name for release in RELEASES], "run tests/stored/write.py"


@each_release
@pytest.mark.parametrize("open_it", [open_bag, open_backup, open_cluster])
def test_a_release_s_bag_is_opened_whole_and_its_work_is_finished(bag, cluster, release, open_it):
    facts = open_it(bag, cluster, release)
    jobs = {job["name"] for job in bag.json("status", "--all", status=None)["jobs"]}
    assert jobs == {"finished", "failed", "waiting", "flow", *(f"small-{number}" for number in range(1, 33))}
    for name, rows in facts["results"].items():
        assert all(then.items() <= now.items() for then, now in zip(rows, bag.results(name), strict=True))
    log = bag("log", "finished")
    assert (log.stdout, log.stderr) == ("out 1\nout 2\nout 3\n", "err 1\nerr 2\nerr 3\n")
    assert [(fleet["name"], fleet["max_workers"]) for fleet in bag.json("fleet", "list")["fleets"]] == [("rented", 3)]
    Web(start_gateway(bag), facts["token"]).get("/v1/jobs", status=200)

    assert bag("take", "mail", "--count", 3).stdout.split() == ["urgent", "early", "late"]
    mail = bag.queues()["mail"]
    assert (mail["ready"], mail["delayed"], mail["dead"]) == (0, 1, 1)
    bag("queue", "requeue", "mail")
    assert bag("take", "mail").stdout == "dead\n"
    bag.spawn(CALCULATOR, "serve")
    assert bag("collect", facts["call"]).stdout == "5\n"

    bag.worker("future")
    bag("retry", "failed")
    bag("wait", "failed", "waiting", "flow")
    assert bag("log", "--all", "failed").stdout == "try 1\ntry 2\ntry 2\n"
    assert bag("log", "waiting").stdout == "kept 1\nkept 2\nkept 3\n"
    assert bag("log", "--all", "flow").stdout == "first\nsecond\nsecond\nthird\n"


@each_release
def test_a_release_s_plan_is_run(bag, release):
    shutil.copy(release / "planned.yaml", bag.cwd)
    bag.write("plan.json", (release / "plan.json").read_text().replace(facts_of(release)["place"], str(bag.cwd)))
    bag("run", "--plan", "plan.json")
    assert bag("log", "planned").stdout == "one\ntwo\n"


@each_release
def test_a_release_s_file_of_tokens_is_honoured(bag, release):
    bag.server()
    bag.write("tokens", (release / "tokens").read_text()).chmod(0o600)
    Web(start_gateway(bag, "--tokens", "tokens"), facts_of(release)["file_token"]).get("/v1/jobs", status=200)


def raise_user_version(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")


def replacing(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize("name, make_newer, command", [
    ("journal.db", raise_user_version, ["server"]),
    ("archive.db", raise_user_version, ["results", "finished"]),
    ("logs/1.log", replacing(b"taskbag log 1", b"taskbag log 2"), ["log", "finished"]),
    ("access.json", replacing(b'"format": 1', b'"format": 2'), ["server", "--listen", "127.0.0.1:0"]),
])
def test_a_newer_file_of_a_bag_is_refused_by_name_and_left_alone(bag, name, make_newer, command):
    unpack(RELEASES[0] / "bag.tar.xz", bag.directory)
    make_newer(file := bag.directory / name)
    before = file.read_bytes()
    done = bag(*command, status=None)
    assert done.returncode in (2, 3) and name in done.stderr and "newer taskbag" in done.stderr
    assert file.read_bytes() == before


def test_a_newer_file_of_tokens_is_refused_and_left_alone(bag):
    file = bag.write("tokens", text := '{"version": 2, "of": "another shape"}\n')
    for command in ["token", "create", "--scope", "read"], ["gateway", "--http", "127.0.0.1:0"]:
        assert "newer taskbag" in bag(*command, "--tokens", file, status=2).stderr
    assert file.read_text() == text


def test_a_newer_durable_call_is_not_run(bag):
    bag.server()
    bag("put", "demo::Calculator.durable", "--retries", 0, "call/2\ndemo::Calculator.add\njson\n[1, 2]")
    bag.spawn(CALCULATOR, "serve")
    until(lambda: bag.queues()["demo::Calculator.durable"]["dead"] == 1)
    assert "newer taskbag" in bag("queue", "show", "demo::Calculator.durable", "--json").stdout


def store_value(bag, key, value):
    """Speaks proto/wire.proto, since no command stores a value as it is given."""
    def field(tag, content):
        return tag + bytes([len(content)]) + content

    hello = field(b"\x52", b"\x08\x01\x11" + struct.pack("<Q", 1))
    swap = b"\x08\x01" + field(b"\x9a\x03", field(b"\x0a", key) + field(b"\x1a", value))
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as replies:
        link.settimeout(PATIENCE)
        link.connect(str(bag.directory / "socket"))
        for request in hello, swap:
            link.sendall(struct.pack("<I", len(request)) + request)
            replies.read(struct.unpack("<I", replies.read(4))[0])


@pytest.mark.parametrize("key, value, commands", [
    (b"token/later", b'{"version": 2}', [["token", "list"], ["token", "revoke", "later"]]),
    (b"fleets/later", b"\x02", [["fleet", "list"], ["fleet", "remove", "later"]]),
    (b"plan-rental/later", b"\x81\xa7version\x02", [["run", "--release"]]),
])
def test_a_newer_value_is_named_and_left_alone(bag, key, value, commands):
    bag.server()
    store_value(bag, key, value)
    for command in commands * 2:
        assert "newer taskbag" in bag(*command, status=None).stderr
