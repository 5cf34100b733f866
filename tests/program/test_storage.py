"""Damage, full disks, and what keeps a bag's directory small and private."""
import os
import random
import shutil
import socket
import stat
import struct
import subprocess

import pytest

from harness import until


def crashed_bag(bag, puts):
    server = bag.server()
    for number in range(puts):
        bag("put", "q", f"payload-{number:03}")
    server.kill()


def test_a_torn_last_write_loses_nothing_acknowledged(bag):
    crashed_bag(bag, 3)
    wal, mark = bag.directory / "journal.db-wal", bag.directory / "journal.mark"
    server = bag.server()
    bag("put", "q", "acknowledged")
    before, mark_before = wal.read_bytes(), mark.read_bytes()
    bag("put", "q", input="torn" * 3000)
    server.kill()
    after = wal.read_bytes()
    changed = [at for at in range(0, len(after), 8) if before[at:at + 8] != after[at:at + 8]]
    for cut in random.Random(1).sample(changed, 12):
        copy = shutil.copytree(bag.directory, bag / f"cut{cut}", symlinks=True, ignore=shutil.ignore_patterns("socket"))
        (copy / wal.name).write_bytes(after[:cut] + before[cut:])
        (copy / mark.name).write_bytes(mark_before)
        taken = bag("take", "q", "--count", 4, "--dir", copy).stdout.split()
        assert taken == ["payload-000", "payload-001", "payload-002", "acknowledged"]
        shutil.rmtree(copy)


@pytest.mark.parametrize("damage", ["flip", "delete"])
def test_a_damaged_journal_is_refused_by_name_and_left_alone(bag, damage):
    crashed_bag(bag, 20)
    wal = bag.directory / "journal.db-wal"
    intact = wal.read_bytes()
    assert b"payload-010" in intact
    wal.write_bytes(intact.replace(b"payload-010", b"payload-O1O")) if damage == "flip" else wal.unlink()
    for command in (["server"], ["take", "q"]):
        done = bag(*command, status=None)
        assert done.returncode != 0 and "journal.db" in done.stderr and done.stdout == ""
    wal.write_bytes(intact)
    assert bag.queues()["q"]["ready"] == 20


def test_a_full_disk_refuses_new_work_and_keeps_the_old(bag, small_disk):
    server = bag.server()
    bag("put", "q", "before")
    small_disk.fill()
    stored = ["before"]
    while (put := bag("put", "q", input=(payload := f"{len(stored)}{'x' * 200_000}"), status=None)).returncode == 0:
        stored.append(payload)
    assert ".taskbag" in put.stderr and "full" in put.stderr
    assert bag("take", "q").stdout == "before\n"
    small_disk.free()
    until(lambda: bag("put", "q", "after", status=None).returncode == 0)
    server.kill()
    assert bag("take", "q", "--count", len(stored)).stdout.split() == stored[1:] + ["after"]
    assert bag.queues() == {}


def test_one_dead_task_does_not_pin_a_million_others(bag):
    server = bag.server()
    bag("put", "q", "dead", "--expires", "+1ms")
    until(lambda: bag.queues()["q"]["dead"] == 1)
    take = bag.start("take", "q", "--count", 1_000_000, stdout=open(os.devnull, "w"))
    for _ in range(100):
        bag("put", "q", input=("x" * 299 + "\n") * 10_000)
    assert take.wait() == 0

    def size():
        return sum(path.stat().st_size for path in bag.directory.glob("journal*"))

    assert size() < 200e6  # Of 300 MB that went through.
    server.stop()
    assert size() < 60e6
    assert "dead" in bag("queue", "show", "q").stdout


def test_a_second_server_is_refused(bag):
    bag.server()
    assert "already running" in bag("server", status=2).stderr
    bag("put", "q", "still served")


def test_a_bag_that_is_open_on_another_host_is_refused_by_name(bag):
    bag("put", "q", "kept")
    (bag.directory / "host").symlink_to("elsewhere")
    assert "elsewhere" in bag("take", "q", status=2).stderr
    (bag.directory / "host").unlink()
    assert bag("take", "q").stdout == "kept\n"


def test_a_path_longer_than_a_socket_address_works(bag):
    bag.env["TASKBAG_DIR"] = str(bag / ("long" * 50) / "bag")
    bag.server()
    bag.worker("w")
    assert bag("run", "--", "echo", "hello").stdout == "hello\n"


def test_the_bag_is_private_and_holds_no_environment(bag):
    bag("run", "--", "echo", "hello", env={"SECRET": "swordfish"}, umask=0)
    for path in [bag.directory, *bag.directory.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        assert path.is_dir() or b"swordfish" not in path.read_bytes()


@pytest.mark.parametrize("sent, cause", [
    (struct.pack("<I", 5) + b"\xff" * 5, b"malformed"),
    (struct.pack("<I", 0), b"must be a hello"),
    (struct.pack("<I", 2**31), b"larger than the limit"),
    (b"GET / HTTP/1.1\r\n\r\n", b"larger than the limit"),
])
def test_a_bad_frame_is_answered_and_the_server_goes_on(bag, sent, cause):
    bag.server()
    bag("put", "q", "kept")
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(str(bag.directory / "socket"))
        client.sendall(sent)
        assert cause in client.makefile("rb").read()
    assert bag("take", "q").stdout == "kept\n"


def test_a_put_into_a_deleted_bag_is_not_acknowledged_by_its_server(bag):
    server = bag.server()
    put = bag.start("put", "q", stdin=subprocess.PIPE)
    put.popen.stdin.write(b"before\n")
    put.popen.stdin.flush()
    until(bag.queues)
    bag.directory.rename(bag / "moved")
    put.popen.communicate(b"after\n")
    assert server.wait() != 0 and "deleted or moved" in server.stderr
    assert put.wait() == 0
    assert bag("take", "q", "--timeout", "0s").stdout == "after\n"


def test_the_server_of_a_deleted_bag_leaves_the_next_bag_alone(bag):
    old = bag.server()
    shutil.rmtree(bag.directory)
    bag.server()
    old.stop()
    assert {"socket", "host"} <= set(os.listdir(bag.directory))
    bag("put", "q", "new")
