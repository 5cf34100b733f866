"""examples/ski-resort behind Debian's HAProxy, on a bag and on RabbitMQ."""
import json
import sys
from collections import defaultdict
from urllib.request import urlopen

import pytest

from harness import PATIENCE, ROOT, TASKBAG, free_ports, until
from test_rabbitmq import rabbit  # noqa: F401
from web import Web, new_token, start_gateway

EXAMPLE = ROOT / "examples/ski-resort"
DEBIAN = TASKBAG.parent / "haproxy/usr"
RIDES = 4000
SKIERS = 10


def start_haproxy(bag, gateways):
    front = f"127.0.0.1:{free_ports(1)[0]}"
    env = {f"SKI_GATEWAY_{number}": "%s:%d" % web.address for number, web in enumerate(gateways, 1)}
    env |= {"SKI_FRONT": front, "LD_LIBRARY_PATH": ":".join(map(str, DEBIAN.glob("lib/*-linux-*")))}
    haproxy = bag.spawn(DEBIAN / "sbin/haproxy", "-db", "-f", EXAMPLE / "haproxy.cfg", env=env)

    def is_up():
        assert haproxy.is_running
        try:
            return urlopen(f"http://{front}/healthz", timeout=PATIENCE).read()
        except OSError:
            return False

    until(is_up, "HAProxy")
    return front


@pytest.mark.parametrize("broker", ["taskbag", pytest.param("rabbitmq", marks=pytest.mark.xdist_group("rabbitmq"))])
def test_with_a_gateway_killed_under_load_each_accepted_ride_counts_once(bag, broker, request):
    if not DEBIAN.exists():
        pytest.skip(f"needs HAProxy in {DEBIAN}, where ./dev test program unpacks it")
    token = new_token(bag, "put:rides", "read", options=["--tokens", "tokens.jsonl"])
    if broker == "rabbitmq":
        bag.env["TASKBAG_BROKER"] = request.getfixturevalue("rabbit").url
    else:
        bag.server()
    options = "--tokens", "tokens.jsonl", "--routes", EXAMPLE / "routes.yaml"
    victim, survivor = (Web(start_gateway(bag, *options), token) for _ in range(2))
    front = start_haproxy(bag, [victim, survivor])
    bag.spawn(TASKBAG.parent / "examples/ski-resort")

    def ask(*call):
        return json.loads(bag("call", "ski::Resort", *call).stdout)

    assert ask("total") == 0
    load = bag.spawn(sys.executable, EXAMPLE / "load.py", front, "--rides", RIDES, "--skiers", SKIERS,
                     env={"TASKBAG_TOKEN": token})
    until(lambda: load.stdout.count("\n") > RIDES // 10, "the load")
    victim.process.kill()
    assert load.wait() == 0, load.stderr
    accepted = defaultdict(list)
    for ride in map(json.loads, load.stdout.splitlines()):
        accepted[ride["skier"]].append(ride)

    # Whether the kill has repeated a ride is chance, so one is repeated for sure, ahead of a last new one.
    def post(ride, status=201):
        path = "/skiers/{resort}/seasons/{season}/days/{day}/skiers/{skier}".format(**ride)
        return survivor.post(path, json={"time": ride["time"], "lift": ride["lift"]}, status=status)

    post(accepted[1][0])
    assert post(accepted[1][0] | {"lift": 41}, status=400).json["field"] == "lift"
    post(accepted[1][0] | {"skier": SKIERS + 1})
    until(lambda: ask("rides", SKIERS + 1) and ask("total") > RIDES, "all rides")
    for skier, rides in accepted.items():
        assert ask("rides", skier) == sorted(rides, key=lambda ride: (ride["time"], ride["lift"]))
    assert ask("total") == RIDES + 1
    assert "\ntaskbag_up 1\n" in survivor.get("/metrics").text
