"""Finished jobs, once they have left a cluster's memory for etcd."""
import re
import socket

from harness import until
from proxy import Proxy

ARCHIVED = 40  # More finished jobs than a server keeps in memory.


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def grpc_messages(traffic):
    """Finds the small ones, each of which is an HTTP/2 frame that ends its stream."""
    for start in re.finditer(rb"(?=\0(..)\0\x01\0...\0\0\0(..))", traffic, re.DOTALL):
        if (size := int.from_bytes(start[1])) == int.from_bytes(start[2]) + 5:
            yield traffic[start.start() + 9:][:size]


def send_transaction(port, message):
    headers = {":method": "POST", ":scheme": "http", ":authority": "etcd", ":path": "/etcdserverpb.KV/Txn",
               "content-type": "application/grpc"}
    block = "".join(f"\0{len(name):c}{name}{len(value):c}{value}" for name, value in headers.items()).encode()
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as answer:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0))
        link.sendall(frame(1, 4, 1, block) + frame(0, 1, 1, message))
        while (head := answer.read(9))[3] != 0:  # Until the answer's data.
            answer.read(int.from_bytes(head[:3]))


def test_a_failover_in_the_middle_of_forget_leaves_no_log(bag, cluster):
    port = cluster.start_own_etcd()
    bag.env["TASKBAG_DIR"] = str(cluster.root / "keeper")
    with Proxy(port) as keepers, Proxy(port) as fallers:
        def start(name, proxy):
            cluster.start(name, args=["--etcd", f"http://{proxy.address}", "--listen", cluster.new_address(),
                                      "--name", name])

        start("keeper", keepers)
        bag.worker("w")
        for number in range(ARCHIVED):
            bag("run", "--name", f"j{number}", "--", "echo", "secret")
        until(lambda: b"archive/0000000000000021/0000" in keepers.recorded, "33 jobs to be archived")
        start("faller", fallers)
        until(lambda: bag("cluster", "transfer", "faller", status=None).returncode == 0, "the handover")
        fallers.recorded.clear()
        fallers.last_words = b"removed/0000000000000001/"
        bag("forget", "j0", status=None)
        until(lambda: not (cluster.root / "keeper/logs/1.log").exists(), "the log to go")
        assert cluster.leader() == "keeper"
        assert bag("log", "j1").stdout == "secret\n"


def test_a_write_that_reaches_etcd_late_erases_nothing(bag, cluster):
    port = cluster.start_own_etcd()
    with Proxy(port) as proxy:
        cluster.start("one", args=["--etcd", f"http://{proxy.address}", "--listen", cluster.new_address()])
        bag.env["TASKBAG_DIR"] = str(cluster.root / "one")
        bag.worker("w")
        for number in range(ARCHIVED):
            bag("run", "--name", f"j{number}", "--", "true")
        until(lambda: b"archive/0000000000000021/0000" in proxy.recorded, "33 jobs to be archived")
        end_of_its_chunks = b"archive/00000000000000010"
        removals = [message for message in grpc_messages(bytes(proxy.recorded)) if end_of_its_chunks in message]
        send_transaction(port, removals[0])
        assert [row["state"] for row in bag.results("j0")] == ["ok"]
