"""examples/generals, as its README tells it."""
import re
import time
import urllib.error
import urllib.request
from datetime import datetime

import pytest
from cluster import Cluster
from harness import TASKBAG, until

GENERALS = TASKBAG.parent / "examples/generals"


class Siege:
    def __init__(self, bag, port):
        self.armies = {}
        self._bag = bag
        self._port = port

    def arrive(self, number):
        self.armies[number] = self._bag.spawn(GENERALS, "--node", number, "--port", self._port)
        until(lambda: self.ask(number), f"army {number} to answer")

    def ask(self, number, path="/", body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self._port + number}{path}", body and body.encode()) as reply:
                return reply.status, reply.read().decode().strip()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()
        except OSError:
            return None

    def leader(self):
        def elected():
            roles = {number: self.ask(number)[1] for number in self.armies}
            return set(roles.values()) == {"leader", "follower"} and roles
        return next(number for number, role in until(elected, "a leader").items() if role == "leader")

    def strikes(self, number):
        times = re.findall(r"STRIKE at (\S+)", self.armies[number].stdout)
        return [datetime.fromisoformat(text).timestamp() for text in times]


@pytest.fixture
def siege(bag):
    cluster = Cluster(bag)
    cluster.root = bag / "camp"
    yield Siege(bag, cluster.ports.take(runs=4))
    bag.close()
    cluster.close()


def test_the_armies_strike_together_although_their_leader_falls(siege):
    for number in 2, 0, 1:
        siege.arrive(number)
    leader = siege.leader()
    assert siege.ask(leader, "/attack", "at dawn")[0] == 400
    when = round(time.time() + 8, 3)
    assert siege.ask(leader, "/attack", str(when))[0] == 200
    assert "we attack at" in siege.armies[leader].stdout
    siege.armies.pop(leader).kill()
    for number in siege.armies:
        [strike] = until(lambda: siege.strikes(number), "the strike")
        assert strike >= when - 0.001


def test_one_army_gets_no_order_through_and_a_late_one_does_not_strike(bag, siege):
    siege.arrive(0)
    status, why = siege.ask(0, "/attack", "+14s")
    assert status == 503 and "majority" in why
    siege.arrive(1)
    siege.leader()
    assert siege.ask(1, "/attack", "+5s")[0] == 200
    until(lambda: siege.strikes(0) and siege.strikes(1), "the strike")
    until(lambda: bag.json("status", "--dir", "camp", "strike-2")["jobs"][0]["cancelled"], "the order to expire")
    siege.arrive(2)
    until(lambda: "army-2" in bag("workers", "--dir", "camp").stdout, "the late army")
    assert [len(siege.strikes(number)) for number in range(3)] == [1, 1, 0]
