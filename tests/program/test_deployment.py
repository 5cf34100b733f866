"""Follows docs/deployment.md, with the commands of the page and the units of deploy/."""
import re
import subprocess

import pytest

from booted_host import booted_host
from cluster import ETCD, kill_and_await, members_under
from harness import ROOT, await_file, until
from installing import make_packages
from systemd_host import SYSTEMD, Host
from web import Web

SECTIONS = (ROOT / "docs/deployment.md").read_text().split("\n## ")[1:]
PAGE = {text.split("\n")[0]: re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for text in SECTIONS}
UNITS = sorted(file.stem for file in (ROOT / "deploy").glob("*.service"))

pytestmark = pytest.mark.skipif(not SYSTEMD.exists(), reason="needs the systemd that ./dev test unpacks")


@pytest.fixture
def host(bag, cluster):
    """With a server and a worker, which the bag's own commands reach too."""
    address = cluster.new_address()
    host = Host(bag, "head", {"0.0.0.0:7700": address, ":8080": ":0", ":8081": ":0"})
    host.follow(*PAGE["Every host"])
    host.token = host.follow(*PAGE["A server"]).strip()
    host.follow(PAGE["A worker"][0])
    bag.env["TASKBAG_ACCESS"] = str(host / "/var/lib/taskbag/access.json")
    until(lambda: "head" in bag.workers(), "the worker")
    return host


def start_long_task(bag):
    bag("submit", "--name", "long", "--range", "1..1", "--shell", "--", f"touch begun; {await_file('go')}")
    until((bag / "begun").exists, "the task")


def finish_long_task(bag):
    bag.write("go", "")
    bag("wait", "long")
    assert [result["attempts"] for result in bag.results("long")] == [1]


def test_systemd_accepts_the_units_and_their_users(bag):
    host = Host(bag, "any", {})
    users = re.findall(r"Creating user '(.*?)'", host.follow(*PAGE["Every host"]))
    assert {host.settings(unit)["User"] for unit in UNITS} == set(users)
    files = [bag.write(f"{unit}.service", host.unit_text(unit)) for unit in UNITS]
    done = subprocess.run(["systemd-analyze", "verify", *files], env=host.env, text=True, capture_output=True)
    assert done.returncode == 0 and "taskbag" not in done.stdout + done.stderr, done.stderr


def test_a_server_a_worker_and_a_gateway_serve(host):
    host.follow(PAGE["A worker"][1])
    assert len(list((host / "/var/lib/taskbag-worker").glob("hello-*"))) == 4
    host.follow(*PAGE["A gateway"])
    for unit in ("taskbag-server", "taskbag-gateway"):
        Web(host.services[unit], host.token).get("/v1/queues")
    for unit in host.services:
        host.ask_to_stop(unit)
        host.await_success(unit)


def test_stopping_a_worker_lets_its_task_finish(bag, host):
    start_long_task(bag)
    host.ask_to_stop("taskbag-worker")
    until(lambda: bag.workers()["head"]["state"] == "draining", "the drain")
    finish_long_task(bag)
    host.await_success("taskbag-worker")


def test_a_worker_that_is_stopped_at_once_gives_up_its_task(bag, host):
    start_long_task(bag)
    host.follow(PAGE["A worker"][2])
    host.await_success("taskbag-worker")
    until(lambda: bag.results("long")[0]["state"] == "waiting", "the task to wait again")


def test_a_task_runs_on_through_an_upgrade(bag, host):
    start_long_task(bag)
    host.follow(*PAGE["Upgrades and backups"])
    finish_long_task(bag)
    bag("restore", "--dir", "restored", "before-upgrade.backup", env={"TASKBAG_ACCESS": ""})


def test_a_key_that_others_can_read_keeps_the_worker_down(host):
    host.services["taskbag-worker"].stop()
    (host / "/etc/taskbag/worker-access.json").chmod(0o644)
    host.start("taskbag-worker")
    assert host.services["taskbag-worker"].wait() == int(host.settings("taskbag-worker")["RestartPreventExitStatus"])


def test_three_nodes_form_a_cluster_and_leave_no_member_behind(bag, cluster):
    addresses = {f"{name}:7700": cluster.new_address() for name in ("one", "two", "three")}
    hosts = [Host(bag, f"host{number}", addresses | {"bag/node1": f"bag/node{number}"}) for number in (1, 2, 3)]
    bag.env["TASKBAG_ETCD"] = str(ETCD)
    init, start = PAGE["A cluster"]
    for host in hosts:
        host.follow(*PAGE["Every host"])
    hosts[0].follow(init)
    try:
        for host in hosts:
            host.follow(start)
        for host in hosts:
            host.services["taskbag-node"].await_stderr("taskbag: ready")
        bag("put", "q", "--access", "bag/access.json", input="task\n")
        for host in hosts:
            host.ask_to_stop("taskbag-node")
            host.await_success("taskbag-node")
        assert not members_under(bag.cwd)
    finally:
        for host in hosts:
            for service in host.services.values():
                service.kill()
        for member in members_under(bag.cwd):
            kill_and_await(member)


def test_the_deb_serves_under_a_real_systemd_with_its_users_and_restrictions(bag):
    make_packages(bag / "packages")
    with booted_host(bag, *(bag / "packages").glob("taskbag_*.deb"), ETCD) as run:
        def property_of(unit, name):
            return run(f"systemctl show --value --property {name} taskbag-{unit}")

        run("apt install ./taskbag_*.deb")
        for block in *PAGE["Every host"], *PAGE["A server"], *PAGE["A worker"][:2], *PAGE["A gateway"]:
            run(block)
        assert run("stat --format %U /var/lib/taskbag-worker/hello-4") == "taskbag-worker"

        crashed = property_of("server", "MainPID")
        run(f"kill -KILL {crashed}")
        until(lambda: property_of("server", "MainPID") not in (crashed, "0"), "the server to start again")
        until(lambda: property_of("server", "ActiveState") == "active", "it to be ready")
        for block in *PAGE["Upgrades and backups"], *PAGE["A worker"][1:]:
            run(block)
        until(lambda: property_of("worker", "ActiveState") == "inactive", "the worker to stop")

        # One host has one node's unit, so the other two are started beside it.
        init, start = PAGE["A cluster"]
        run("install etcd /usr/bin")
        run(init.replace("one:7700 two:7700 three:7700", "127.0.0.1:7710 127.0.0.1:7720 127.0.0.1:7730"))
        run("for node in node2 node3; do systemd-run taskbag server --dir /root/bag/$node; done")
        run(start)
        until(lambda: "taskbag: ready" in run("journalctl --unit taskbag-node"), "the node")
        run("echo task | taskbag put q --access bag/access.json")

        run("dpkg --purge taskbag")
        assert run("systemctl list-units --no-legend 'taskbag-*'; find /etc/systemd -name 'taskbag*'") == ""
        until(lambda: not run("pgrep --uid taskbag,taskbag-worker", check=False), "their processes to end")
        run("test -s /var/lib/taskbag/access.json")
