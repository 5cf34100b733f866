"""A bag over TCP: --listen and --access."""
import json
import os
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, suppress

import pytest
from harness import PATIENCE, TASKBAG, await_file, free_ports, lines_of, until
from proxy import Proxy

ADMIN, WORKER, READ = (f"server/{name}access.json" for name in ("", "worker-", "read-"))


def serve(bag, *args, listen="127.0.0.1:0"):
    """Starts a server, which the bag's later commands reach only over TCP."""
    server = bag.server("--dir", "server", "--listen", listen, *args)
    bag.env["TASKBAG_ACCESS"] = str(bag / ADMIN)
    return server


def fields(bag, name=ADMIN):
    return json.loads((bag / name).read_text())


def port(bag):
    return int(fields(bag)["addresses"][0].rsplit(":", 1)[1])


def changed(bag, name=ADMIN, **changes):
    """A copy of an access file."""
    path = bag.write("changed.json", json.dumps(fields(bag, name) | changes))
    path.chmod(0o600)
    return path


def is_closed(connection):
    """Waits for the server to hang up."""
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass
    return True


def test_queues_work_and_no_local_bag_is_made(bag):
    serve(bag)
    payloads = b"first\n\xff\n" + b"x" * 15_000_000 + b"\n"
    bag("put", "q", input=payloads, text=False)
    assert bag("read", "q").stdout == "first\n"
    assert bag("take", "q", "--count", 3, text=False).stdout == payloads
    assert bag.json("bench", "queue", "--tasks", 20_000)["tasks"] == 20_000
    assert [path.name for path in bag.cwd.iterdir()] == ["server"]


def test_a_run_is_done_by_remote_workers_whose_tasks_lack_their_key(bag):
    serve(bag)
    bag.worker("w", env={"TASKBAG_ACCESS": WORKER})
    done = bag("run", "--range", "1..3", "--shell", "--", "echo {}$TASKBAG_ACCESS")
    assert sorted(done.stdout.split()) == ["1", "2", "3"]
    assert bag("run", "--env", "TASKBAG_ACCESS=x", "--shell", "--", "echo $TASKBAG_ACCESS").stdout == "x\n"
    assert f"--access {ADMIN}" in bag("--access", ADMIN, "run", "--", "false", status=1).stderr


def test_a_task_adds_tasks_only_with_an_admin_key(bag):
    serve(bag)
    adding = ["--", TASKBAG, "add", "--", "echo", "added"]
    worker = bag.worker("narrow", "--access", WORKER)
    assert "only a worker key" in bag("run", *adding, status=1).stderr
    assert bag("run", "--env", "TASKBAG_ACCESS", *adding).stdout == "added\n"
    worker.stop()
    bag.worker("wide")
    assert bag("run", *adding).stdout == "added\n"


def test_keys_are_private_and_outlast_a_restart_as_running_tasks_do(bag):
    address = f"localhost:{free_ports(1)[0]}"
    server = serve(bag, listen=address)
    before = [fields(bag, name) for name in (ADMIN, WORKER, READ)]
    assert {(bag / name).stat().st_mode & 0o777 for name in (ADMIN, WORKER, READ)} == {0o600}
    worker = bag.worker("w", "--access", WORKER)
    bag("submit", "--name", "j", "--shell", "--", f"echo once >> starts; {await_file('go')}")
    until((bag / "starts").exists)
    server.kill()
    worker.await_stderr("no node answers")
    serve(bag, listen=address)
    bag.write("go", "")
    bag("wait", "j")
    assert lines_of(bag / "starts") == ["once"]
    assert before == [fields(bag, name) for name in (ADMIN, WORKER, READ)]


def test_dir_names_a_local_bag_unless_it_is_a_clusters(bag):
    serve(bag)
    bag("put", "q", "remote")
    bag("put", "--dir", "local", "q", "local")
    bag.write("cluster/cluster.json", "{}")
    changed(bag).rename(bag / "cluster/access.json")
    assert bag("take", "--dir", "cluster", "q", "-n", 2, "--timeout", "0s", status=1).stdout == "remote\n"
    assert "one of them" in bag("status", "--dir", "local", "--access", ADMIN, status=2).stderr


def test_a_server_with_two_addresses_is_one_server(bag):
    serve(bag)
    access = changed(bag, addresses=[f"127.0.0.1:{port(bag)}", f"localhost:{port(bag)}"])
    assert bag.json("bench", "queue", "--tasks", 20_000, "--access", access)["tasks"] == 20_000


@pytest.mark.parametrize("name, changes", [(ADMIN, {"key": "ab" * 32}), (WORKER, {"scope": "admin"})])
def test_a_wrong_key_gets_nothing(bag, name, changes):
    serve(bag)
    access = changed(bag, name, **changes)
    for command in (["put", "q", "x"], ["worker"]):
        assert "refused the key" in bag(*command, "--access", access, status=3).stderr
    assert bag.queues() == {}


def test_a_narrow_key_trusts_only_the_server_that_its_file_names(bag):
    serve(bag)
    stranger = changed(bag, WORKER, server=fields(bag, READ)["key"])
    assert "did not prove that it is the bag's server" in bag("worker", "--access", stranger, status=3).stderr
    assert '"server" must be' in bag("worker", "--access", changed(bag, WORKER, server=None), status=2).stderr


def test_narrow_keys_do_only_their_part(bag):
    serve(bag)
    bag("put", "q", "kept")
    assert bag("read", "q", "--access", READ).stdout == "kept\n"
    writes = [["put", "q", "x"], ["take", "q"], ["queue", "purge", "q"], ["submit", "--", "true"]]
    for access, commands in ((READ, [*writes, ["worker"]]), (WORKER, [*writes, ["status"], ["read", "q"]])):
        for command in commands:
            assert "key has no right" in bag("--access", access, *command, status=3).stderr
    assert bag("take", "q", "-n", 2, "--timeout", "0s", status=1).stdout == "kept\n"
    assert bag.json("status")["jobs"] == []


@pytest.mark.parametrize("changes, complaint", [
    ({"format": 2}, "has format 2, and this taskbag reads formats up to 1"),
    ({"key": "abc"}, '"key"'),
    ({"scope": None}, '"scope"'),
    ({"addresses": []}, '"addresses"'),
    ({"addresses": ["host"]}, '"host" is not an address'),
])
def test_a_malformed_access_file_is_refused(bag, changes, complaint):
    serve(bag)
    message = bag("status", "--access", changed(bag, **changes), status=2).stderr
    assert complaint in message and "changed.json" in message and fields(bag)["key"] not in message


def test_an_access_file_must_be_there_and_private(bag):
    serve(bag)
    assert "No such file" in bag("status", "--access", "absent", status=2).stderr
    assert "not an access file" in bag("status", "--access", "server", status=2).stderr
    (bag / ADMIN).chmod(0o640)
    assert "chmod 600" in bag("status", status=2).stderr


def test_a_server_with_a_certificate_in_place_of_the_key_is_told_nothing(bag):
    serve(bag)
    subprocess.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout k.pem -out c.pem".split(),
                   cwd=bag.cwd, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bag / "c.pem", bag / "k.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        access = changed(bag, addresses=[f"127.0.0.1:{listener.getsockname()[1]}"])
        client = bag.start("put", "q", "secret", "--access", access, env={"SSL_CERT_FILE": "c.pem"})
        with pytest.raises(ssl.SSLError):
            context.wrap_socket(listener.accept()[0], server_side=True)
    assert client.wait() == 3
    assert "did not prove" in client.stderr


def test_another_version_of_the_protocol_is_named(bag):
    serve(bag)
    hello = b"\x52\x0b\x08\x63\x11" + struct.pack("<Q", 1)  # Version 99, from client 1.
    client = ["openssl", "s_client", "-quiet", "-connect", f"127.0.0.1:{port(bag)}", "-psk", fields(bag)["key"],
              "-psk_identity", "taskbag admin"]
    done = subprocess.run(client, input=struct.pack("<I", len(hello)) + hello, capture_output=True, timeout=PATIENCE,
                          check=False)
    assert b"speaks protocol 1 and this program 99" in done.stdout


def test_garbage_and_silent_strangers_are_dropped_and_keep_nobody_out(bag):
    server = serve(bag)
    address = ("127.0.0.1", port(bag))
    for garbage in (b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 9000, b"\x16\x03\x01\x3f\xff" + bytes(9000)):
        with socket.create_connection(address, PATIENCE) as stranger:
            stranger.sendall(garbage)
            assert is_closed(stranger)
    with ExitStack() as stack:
        strangers = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(600)]
        bag("put", "q", "x")
        assert len(os.listdir(f"/proc/{server.pid}/fd")) < 300
        assert all(map(is_closed, strangers))


def test_a_time_limit_holds_while_no_node_answers(bag):
    serve(bag).stop()
    commands = [bag.start(*words, "--timeout", "100ms") for words in (["take", "q"], ["read", "q"], ["wait", "j"])]
    unlimited = bag.start("status")
    for command in commands:
        assert command.wait() == 3
        assert "no node answers" in command.stderr and "Connection refused" in command.stderr
    assert unlimited.is_running


def test_the_wire_shows_no_payload_and_no_key(bag):
    serve(bag)
    with Proxy(port(bag)) as proxy:
        access = changed(bag, addresses=[proxy.address])
        bag("put", "confidential", "attack at dawn " * 100, "--access", access)
        assert "attack at dawn" in bag("take", "confidential", "--access", access).stdout
    assert len(proxy.recorded) > 3000
    for secret in (b"attack", b"confidential", bytes.fromhex(fields(bag)["key"])):
        assert secret not in proxy.recorded


def test_a_worker_whose_connection_breaks_100_times_starts_each_task_once(bag):
    serve(bag, "--lease", "2s")
    with Proxy(port(bag)) as proxy:
        worker = bag.worker("w", "--access", changed(bag, WORKER, addresses=[proxy.address]), slots=3)
        bag("submit", "--name", "long", "--shell", "--", f"echo long >> starts; {await_file('go')}")
        until((bag / "starts").exists)
        bag("submit", "--name", "short", "--range", "1..200", "--shell", "--", "echo {} >> starts; sleep 0.1")
        for fault in range(100):
            proxy.stall() if fault % 10 == 0 else proxy.reset()
            until(lambda: worker.stderr.count("Rejoined") > fault, "the worker to rejoin")
        bag.write("go", "")
        bag("wait", "long", "short")
    assert sorted(lines_of(bag / "starts")) == sorted(["long", *map(str, range(1, 201))])
