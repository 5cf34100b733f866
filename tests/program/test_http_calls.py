"""Remote calls over HTTP."""
import signal
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import TASKBAG, until
from web import Web, new_token, start_gateway

CALCULATOR = TASKBAG.parent / "examples/calculator"
CALLS = "/v1/calls/demo::Calculator/"


def pause(process):
    process.signal(signal.SIGSTOP)
    threads = Path(f"/proc/{process.pid}/task")
    until(lambda: all("(stopped)" in status.read_text() for status in threads.glob("*/status")))


@pytest.fixture
def web(bag):
    token = new_token(bag, "call:demo::*")
    bag.server()
    return Web(start_gateway(bag), token)


def test_a_call_gives_its_result_or_says_how_it_failed(bag, web):
    def failure(method, arguments, status):
        return web.post(CALLS + method, json=arguments, status=status).json

    unserved = failure("add?wait=0", [1, 2], 503)
    assert unserved["kind"] == "unreachable" and ".taskbag" not in unserved["detail"]
    server = bag.spawn(CALCULATOR, "serve")
    assert web.post(CALLS + "add", json=[2, 3], status=200).json == {"result": 5}
    assert web.post(CALLS + quote("add(double,double)"), json=[2, 0.5], status=200).json == {"result": 2.5}
    thrown = failure("divide", [1, 0], 422)
    assert (thrown["kind"], thrown["exception"], thrown["detail"]) == ("exception", "std::domain_error",
                                                                       "division by zero")
    assert failure("root", [4], 404)["kind"] == failure("add", ["a"], 404)["kind"] == "unsupported"
    for body in ["{}", "[1,", "[" * 100 + "]" * 100]:
        web.post(CALLS + "add", body, status=400)
    pause(server)
    assert failure("add?timeout=100ms", [1, 2], 504)["kind"] == "timeout"


def test_a_scope_reaches_its_interface_alone(bag, web):
    bag.spawn(CALCULATOR, "serve")
    narrow = new_token(bag, "call:demo")
    web.post(CALLS + "add", json=[1, 2], token=narrow, status=403)
    assert web.post("/v1/calls/demo/::Calculator.add", json=[1, 2], token=narrow, status=400).json["field"] == "method"
    for interface in ["demo::Calculator.durable", "demo::Calculator%2Eadd", "demo::Calculator%00"]:
        assert web.post(f"/v1/calls/{interface}/add", json=[1, 2], status=400).json["field"] == "interface"
    assert bag.queues() == {}


def test_a_token_that_was_revoked_while_the_bag_was_away_calls_nothing(bag):
    token = new_token(bag, "call:demo::*", options=["--name", "shop"])
    server = bag.server()
    web = Web(start_gateway(bag), token)
    server.kill()
    web.process.await_stderr("cannot reach its bag")
    bag("token", "revoke", "shop")
    assert web.post(CALLS + "add?wait=1&timeout=5m", json=[1, 2], status=None).status in (401, 503)


def test_no_job_is_drafted_while_its_token_cannot_be_checked(bag):
    token = new_token(bag, "submit")
    server = bag.server()
    web = Web(start_gateway(bag), token)
    server.kill()
    web.process.await_stderr("cannot reach its bag")
    web.post("/v1/jobs", json={"command": "true", "directory": "/", "range": "no range"}, status=503)


def test_a_gateway_stops_although_calls_are_open(bag, web):
    server = bag.spawn(CALCULATOR, "serve")
    web.post(CALLS + "add", json=[1, 2], status=200)
    pause(server)
    calls = [web.send("POST", f"/v1/calls/demo::{name}/add?timeout=5m", json=[1, 2]) for name in ["Calculator", "None"]]
    web.post(CALLS + "add?timeout=100ms", json=[1, 2], status=504)
    assert web.process.stop() == 0
    for call in calls:
        response = call.getresponse()
        assert response.status == 503 and b"may or may not" in response.read()
