"""The faults. Each strikes a node, and yields for as long as it lasts. What it leaves undone, the round puts right."""
import base64
import signal
import subprocess

from network import PORT, PROBE
from nodes import until


def others(run, node):
    return [other for other in run.cluster.nodes if other is not node]


def kill_server(run, node):
    node.end()
    yield


def kill_member(run, node):
    node.signal_member(signal.SIGKILL)
    yield


def kill_host(run, node):
    node.end()
    node.signal_member(signal.SIGKILL)
    yield


def kill_every_host(run, node):
    for each in run.cluster.nodes:
        next(kill_host(run, each))
    yield


def stop_cleanly(run, node):
    node.end(signal.SIGTERM)
    yield


def hand_over(run, node):
    run.cluster.run(None, "cluster", "transfer", run.random.choice(others(run, node)).name)
    yield


def pause_host(run, node):
    node.server.send_signal(signal.SIGSTOP)
    node.signal_member(signal.SIGSTOP)
    yield
    node.signal_member(signal.SIGCONT)
    node.server.send_signal(signal.SIGCONT)


def depose(run, node):
    """A client that can reach only the leader writes to it just as it wakes up, and finds itself replaced."""
    node, epoch = until(run.cluster.leader, "a leader")
    for other in others(run, node):
        run.network.drop(PROBE, other.host)
    probe = subprocess.Popen(run.cluster.command(PROBE, "put", "probes"),
                             stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    probe.stdin.write(b"early\n")
    probe.stdin.flush()
    run.cluster.run(None, "take", "probes", "--timeout", "5s")  # Now it is surely connected.
    node.server.send_signal(signal.SIGSTOP)
    until(lambda: (run.cluster.leader() or (0, 0))[1] > epoch, "a new leader")
    probe.stdin.write(b"late\n")
    probe.stdin.close()
    yield
    node.server.send_signal(signal.SIGCONT)
    try:
        probe.wait(1)
    except subprocess.TimeoutExpired:
        probe.kill()
    is_acknowledged = probe.wait() == 0
    status = run.cluster.status().get(node.name, {})
    leads_again = status.get("leader") == node.name and status["epoch"] > epoch
    run.history.add("probe", node=node.name, acknowledged=is_acknowledged and not leads_again)


def wipe(run, node):
    node.wipe()
    yield


def fill_disk(run, node):
    node.fill_disk()
    # Enough to use up the room that etcd has set aside, now and then.
    run.put_bulk(base64.encodebytes(run.random.randbytes(24 << 20)).decode())
    yield
    node.free_disk()


def isolate(run, node):
    for other in others(run, node):
        run.network.drop(node.host, other.host)
        run.network.drop(other.host, node.host)
    yield


def cut_one_way(run, node):
    hosts = [node.host, run.random.choice(others(run, node)).host]
    run.random.shuffle(hosts)
    run.network.drop(*hosts)
    yield


def refuse_calls(run, node):
    """The node can call the others, and they cannot call it."""
    for other in others(run, node):
        run.network.drop(other.host, node.host, f"{PORT}-{PORT + 2}")
    yield


FAULTS = {fault.__name__: fault for fault in (
    kill_server, kill_member, kill_host, kill_every_host, stop_cleanly, hand_over, pause_host, depose, wipe, fill_disk,
    isolate, cut_one_way, refuse_calls)}
