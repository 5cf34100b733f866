"""Setting up a cluster, losing parts of it, and changing its nodes."""
import json
import shutil
import socket
import ssl
import stat

import pytest
from harness import await_file, is_alive, lines_of, until


def put(bag, *lines, args=(), **options):
    return bag("put", "q", *args, input="".join(f"{line}\n" for line in lines), **options)


def take(bag, count, *args):
    return bag("take", "q", "--count", count, *args).stdout.split()


def addresses_in(directory):
    return json.loads((directory / "access.json").read_text())["addresses"]


@pytest.mark.parametrize("addresses, words", [
    ([], "cluster init HOST:PORT"),
    (["one"], "not an address"),
    (["one:0"], "give a port"),
    (["one:65534"], "give a port"),
    (["0.0.0.0:7700"], "by which the other hosts reach it"),
    (["one:7700", "ONE:7700"], "collide"),
    (["localhost:7700", "127.0.0.1:7702"], "collide"),
])
def test_init_refuses_bad_addresses_and_writes_nothing(bag, addresses, words):
    assert words in bag("cluster", "init", *addresses, status=2).stderr
    assert not bag.directory.exists()


def test_init_writes_private_directories_and_advises_an_odd_number(bag):
    assert "odd number" in bag("cluster", "init", "one:7700", "[::1]:7700").stderr
    for directory in bag.directory, bag.directory / "node1", bag.directory / "node2":
        assert addresses_in(directory) == ["one:7700", "[::1]:7700"]
    assert not [path for path in bag.directory.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_a_directory_keeps_its_kind(bag, cluster):
    cluster.init(1)
    external = ["--etcd", f"http://{cluster.new_address()}", "--listen", cluster.new_address()]
    put(bag, "a", args=["--dir", "plain"])
    assert "single server's bag" in bag("cluster", "init", "one:7700", "--dir", "plain", status=2).stderr
    assert "single server's bag" in bag("server", "--dir", "plain", *external, status=2).stderr
    assert "holds a cluster already" in bag("cluster", "init", "one:7700", status=2).stderr
    assert "cluster's root" in bag("server", status=2).stderr
    assert "its own etcd" in bag("server", "--dir", cluster.root / "node1", *external, status=2).stderr
    assert "no cluster in plain" in bag("cluster", "status", "--dir", "plain", status=2).stderr
    for text, words in ('{"format": 2}', "Upgrade"), ('{"format": 1}', "damaged"):
        (cluster.root / "node1/cluster.json").write_text(text)
        assert words in bag("server", "--dir", cluster.root / "node1", status=2).stderr


def test_a_member_that_cannot_start_says_why(bag, cluster):
    cluster.init(1)
    server = cluster.launch("node1", env={"TASKBAG_ETCD": "absent"})
    assert server.wait() == 2 and "TASKBAG_ETCD names absent" in server.stderr
    with socket.create_server(("127.0.0.1", int(cluster.addresses["node1"].split(":")[1]) + 1)):
        server = cluster.launch("node1")
        assert server.wait() == 3 and "address already in use" in server.stderr
    cluster.start(env={"ETCD_NAME": "someone-else"})


def test_nodes_start_in_any_order_and_any_majority_serves(bag, cluster):
    cluster.init().launch("node3").await_stderr("waits until 2 of 3")
    until(lambda: cluster.roles()["node3"] != "down")
    assert "No node leads" in bag("cluster", "status", status=1).stderr
    assert "taskbag: ready" not in cluster.servers["node3"].stderr
    cluster.start("node1")
    put(bag, "early")
    assert cluster.roles()["node2"] == "down"
    cluster.start("node2")
    assert sorted(cluster.roles().values()) == ["follower", "follower", "leader"]
    assert bag.json("cluster", "status", "--verify", "--access", cluster.root / "access.json")["verified"]
    cluster.kill("node3", with_etcd=True)
    assert take(bag, 1) == ["early"]


def test_a_member_outlives_a_crash_is_restarted_and_stops_with_its_server(bag, cluster):
    cluster.init(1).start()
    put(bag, "a")
    first = cluster.etcd_pid("node1")
    cluster.kill("node1")
    cluster.start()
    assert cluster.etcd_pid("node1") == first and "adopted" in cluster.servers["node1"].stderr
    cluster.kill_etcd("node1")
    second = until(lambda: cluster.etcd_pid("node1"))
    (cluster.root / "node1/etcd.log").write_bytes(bytes(5 << 20))
    until(lambda: (cluster.root / "node1/etcd.log").stat().st_size < 1 << 20)
    assert take(bag, 1) == ["a"]
    cluster.stop("node1")
    assert not is_alive(second)


def test_etcd_refuses_a_client_without_a_certificate(cluster):
    cluster.init(1).start()
    tls = cluster.root / "tls"
    context = ssl.create_default_context(cafile=tls / "authority.crt")

    def ask(offset):
        port = int(cluster.addresses["node1"].split(":")[1]) + offset
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1") as link:
            link.sendall(b"GET /version HTTP/1.0\r\n\r\n")
            return link.recv(100)

    for offset in 1, 2:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask(offset)
    context.load_cert_chain(tls / "own.crt", tls / "own.key")
    assert b"200 OK" in ask(1) and b"200 OK" in ask(2)


def test_killing_the_leader_under_load_loses_and_repeats_nothing(bag, cluster):
    cluster.init().start()
    bag.worker("w", slots=4)
    task = bag.script("task", f"echo $1 >> starts; [ $1 -lt 150 ] || {await_file('go')}")
    run = bag.start("run", "--name", "job", "--range", "1..200", "--", task, "{}")
    until(lambda: len(lines_of(bag / "starts")) > 30)
    old = cluster.leader()
    cluster.kill(old, with_etcd=True)
    bag.write("go", "")
    assert run.wait() == 0, run.stderr
    assert cluster.leader() != old
    assert sorted(map(int, lines_of(bag / "starts"))) == list(range(1, 201))
    assert [result["state"] for result in bag.results("job")] == ["ok"] * 200
    cluster.start(old).verify()


def test_without_a_majority_nothing_is_acknowledged(bag, cluster):
    cluster.init().start()
    put(bag, "kept")
    followers = cluster.followers()
    for name in followers:
        cluster.kill(name, with_etcd=True)
    assert "majority" in put(bag, "unsure", status=3).stderr
    cluster.start(followers[0])
    assert take(bag, 1) == ["kept"]


def test_the_lead_is_handed_over(bag, cluster):
    cluster.init().start()
    heir, other = cluster.followers()
    assert bag.json("cluster", "transfer", heir) == {"leader": heir}
    assert bag.json("cluster", "transfer")["leader"] == cluster.leader() != heir
    assert "no node" in bag("cluster", "transfer", "node9", status=2).stderr
    cluster.stop(other)
    assert f"{other} is down" in bag("cluster", "transfer", other, status=2).stderr


def test_nodes_are_added_replaced_and_removed(bag, cluster):
    cluster.init(1).start()
    put(bag, "a")
    assert "collide" in bag("cluster", "add", cluster.addresses["node1"], status=2).stderr
    for name in "node2", "node3":
        assert bag.json("cluster", "add", cluster.new_address())["name"] == name
    put(bag, "b")  # Nodes that have not started do not count.
    assert "only node that holds the bag" in bag("cluster", "remove", "node1", status=2).stderr
    cluster.start("node2", "node3")
    cluster.kill("node3", with_etcd=True)
    assert "no majority, with node3 down" in bag("cluster", "remove", "node2", status=2).stderr
    bag("cluster", "replace", "node3", cluster.new_address())
    cluster.start("node3")
    leader = cluster.leader()
    bag("cluster", "remove", leader)
    assert cluster.servers[leader].wait() == 0 and "has been removed" in cluster.servers[leader].stderr
    assert cluster.etcd_pid(leader) is None
    assert cluster.launch(leader).wait() == 2 and "has been removed" in cluster.servers[leader].stderr
    assert len(cluster.names) == 2 and list(cluster.roles()) == cluster.names
    for directory in cluster.root, cluster.root / cluster.names[0]:
        until(lambda: addresses_in(directory) == list(cluster.addresses.values()))
    assert take(bag, 2) == ["a", "b"]


def test_a_running_node_is_replaced_at_its_own_address(bag, cluster):
    cluster.init().start()
    bag("cluster", "replace", "node2")
    assert cluster.servers["node2"].wait() == 0
    cluster.start("node2").verify()


@pytest.mark.parametrize("loss", ["its data", "all since init"])
def test_a_wiped_node_never_votes_as_before_and_joins_anew(bag, cluster, loss):
    cluster.init()
    shutil.copytree(cluster.root / "node1", bag / "fresh")
    cluster.start()
    cluster.verify()
    cluster.kill("node3", with_etcd=True)
    put(bag, "missed-by-node3")
    cluster.kill("node2", with_etcd=True)
    cluster.wipe("node1")
    if loss == "all since init":
        shutil.rmtree(cluster.root / "node1")
        shutil.copytree(bag / "fresh", cluster.root / "node1")
    wiped = cluster.launch("node1")
    cluster.launch("node3")
    wiped.await_stderr("must not vote as before")
    bag("cluster", "status", status=1)
    cluster.start("node2")
    wiped.await_stderr("taskbag: ready")
    cluster.kill("node2", with_etcd=True)
    assert take(bag, 1) == ["missed-by-node3"]
    cluster.verify()


def test_a_node_with_no_past_takes_no_single_node_s_word_that_it_has_never_voted(bag, cluster):
    cluster.init().start("node2", "node3")
    put(bag, "a")
    for name in "node2", "node3":
        cluster.kill(name, with_etcd=True)
    cluster.launch("node3")
    fresh = cluster.launch("node1")
    fresh.await_stderr("must not vote as before")
    assert cluster.etcd_pid("node1") is None
    cluster.start("node2")
    fresh.await_stderr("taskbag: ready")
    assert take(bag, 1) == ["a"]


def test_an_etcd_that_lets_anyone_in_must_be_asked_for(bag, cluster):
    address = f"0.0.0.0:{cluster.ports.take()}"  # It does not count as loopback.
    for scheme in "http", "https":
        options = ["--etcd", f"{scheme}://{address}", "--listen", cluster.new_address()]
        assert "--etcd-open" in bag("server", *options, status=2).stderr and not bag.directory.exists()
    cluster.launch("one", *options, "--etcd-open").await_stderr("every user who can reach that has the bag's key")


def test_servers_share_an_etcd_that_is_not_theirs(bag, cluster):
    url = f"http://127.0.0.1:{(port := cluster.ports.take())}"
    for name in "one", "two":
        cluster.launch(name, "--etcd", url, "--listen", cluster.new_address(), "--name", name)
    cluster.servers["one"].await_stderr("waiting for etcd")
    cluster.start_own_etcd(port)
    for server in cluster.servers.values():
        server.await_stderr("taskbag: ready")
    one = ["--dir", cluster.root / "one"]
    until(lambda: len(addresses_in(cluster.root / "one")) == 2)
    put(bag, "a", args=one)
    other = ["--etcd", url, "--listen", cluster.new_address()]
    assert "already has the node two" in bag("server", "--dir", "third", *other, "--name", "two", status=2).stderr
    cluster.stop("one")
    assert take(bag, 1, *one) == ["a"]
    assert "not in this etcd" in bag("server", *one, *other, "--etcd-prefix", "else", status=2).stderr
    cluster.start("one")
    bag("cluster", "remove", "two", *one)
    assert cluster.servers["two"].wait() == 0
    assert bag.json("cluster", "status", *one)["leader"] == "one"


def test_a_server_reaches_an_etcd_by_name_and_with_a_certificate(bag, cluster):
    port = cluster.ports.take()
    cluster.init(addresses=[f"localhost:{port}"]).start()
    tls = cluster.root / "tls"
    files = ["--etcd-ca", tls / "authority.crt", "--etcd-cert", tls / "own.crt", "--etcd-key", tls / "own.key"]
    cluster.start("guest", args=["--etcd", f"https://localhost:{port + 1}", "--etcd-prefix", "guest", *files,
                                 "--listen", cluster.new_address()])
    put(bag, "the-guest's", args=["--dir", cluster.root / "guest"])
    put(bag, "the-host's")
    assert take(bag, 1) == ["the-host's"]
    assert take(bag, 1, "--dir", cluster.root / "guest") == ["the-guest's"]
