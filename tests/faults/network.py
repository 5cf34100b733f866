"""Three hosts and a probe, each a network namespace, routed through the one that this program runs in."""
import subprocess
import time
from pathlib import Path

PORT = 7700  # A node's own. Its etcd member has the next two.
PROBE = 3


def ip(*words, prefix=()):
    subprocess.run([*prefix, "ip", *" ".join(words).split()], check=True)


def address(host):
    return f"10.77.{host}.2"


class Network:
    def __init__(self):
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        ip("link set lo up")
        self._holders = [self._add_host(host) for host in range(PROBE + 1)]
        self._rules = []

    @staticmethod
    def _add_host(host):
        holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        while Path(f"/proc/{holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
            time.sleep(0.01)
        ip(f"link add name host{host} type veth peer name eth0 netns {holder.pid}")
        ip(f"address add 10.77.{host}.1/24 dev host{host}")
        ip(f"link set host{host} up")
        for command in ("link set lo up", f"address add {address(host)}/24 dev eth0", "link set eth0 up",
                        f"route add default via 10.77.{host}.1"):
            ip(command, prefix=["nsenter", f"--target={holder.pid}", "--net"])
        return holder

    def on(self, host):
        """What to put before a command. No host is the router, which nothing cuts off."""
        return [] if host is None else ["nsenter", f"--target={self._holders[host].pid}", "--net"]

    def drop(self, source, target, ports=None):
        """Silently, and in that direction only. With ports, connections made the other way still work."""
        rule = f"from {address(source)} to {address(target)}"
        self._rules.append(f"{rule} {f'ipproto tcp dport {ports}' if ports else ''} blackhole")
        ip("rule add", self._rules[-1])

    def heal(self):
        while self._rules:
            ip("rule delete", self._rules.pop())
