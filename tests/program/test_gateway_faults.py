"""A gateway whose bag is paused, stopped or fails over, and whose clients are slow."""
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from web import Web, new_token, serve_web, start_gateway

QUEUE = "/v1/queues/q"
LARGE = "x" * 12_000_000  # More than the kernel's buffers hold.


def await_health(web, status):
    until(lambda: web.get("/healthz", token=None, status=None).status == status, f"the health check to give {status}")


def is_listening(web):
    with socket.socket() as probe:
        return probe.connect_ex(web.address) == 0


def alone(bag):
    token = new_token(bag, "admin")
    server = bag.server()
    return server, Web(start_gateway(bag), token)


def test_an_idle_gateway_notices_a_paused_bag_and_recovers(bag):
    server, web = alone(bag)
    server.signal(signal.SIGSTOP)
    await_health(web, 503)
    assert "Nothing was changed" in web.post(f"{QUEUE}/tasks", "refused", status=503).json["detail"]
    server.signal(signal.SIGCONT)
    await_health(web, 200)
    web.post(f"{QUEUE}/tasks", "kept")
    assert bag.queues()["q"]["ready"] == 1


@pytest.mark.parametrize("is_inside", [True, False], ids=["inside", "alone"])
def test_requests_that_are_open_at_a_stop_get_503(bag, is_inside):
    web = serve_web(bag) if is_inside else alone(bag)[1]
    bag("submit", "--name", "stuck", "--", "true")
    waiting = [web.send("POST", f"{QUEUE}/leases?wait=5m"), web.send("GET", "/v1/jobs/stuck?wait=5m")]
    web.get("/v1/jobs/stuck")  # By its answer, the earlier ones have been read.
    assert web.process.stop() == 0
    for connection in waiting:
        response = connection.getresponse()
        assert response.status == 503 and response.headers["Retry-After"]
        assert "stopping" in json.load(response)["detail"]


def test_a_stop_lets_a_large_response_leave(bag):
    _, web = alone(bag)
    web.post(f"{QUEUE}/tasks", LARGE)
    connection = web.send("POST", f"{QUEUE}/leases")
    response = connection.getresponse()
    web.process.signal(signal.SIGTERM)
    until(lambda: not is_listening(web), "the gateway to stop listening")
    assert json.load(response)["tasks"][0]["payload"] == LARGE
    assert web.process.wait() == 0


def test_a_client_that_reads_slowly_but_within_the_limit_gets_everything(bag):
    web = serve_web(bag)
    web.post(f"{QUEUE}/tasks", LARGE)
    connection = web.send("POST", f"{QUEUE}/leases")
    response = connection.getresponse()
    body = b""
    for _ in range(130):  # 64K a second, for longer than a client may pause.
        body += response.read(6554)
        time.sleep(0.1)
    assert json.loads(body + response.read())["tasks"][0]["payload"] == LARGE


def test_a_path_that_needs_no_token_takes_no_body(bag):
    web = serve_web(bag)
    connection = web.send("GET", "/healthz", token=None, headers={"Content-Length": "16000000"})
    assert connection.getresponse().status == 400


def test_each_put_that_got_201_is_there_once_after_a_failover(bag, cluster):
    cluster.init().start(args=["--http", "127.0.0.1:0"])
    token = new_token(bag, "admin")
    webs = {}
    for name, server in cluster.servers.items():
        server.await_stderr("taskbag: serving http")
        webs[name] = Web(server, token)
        until(lambda: webs[name].get(QUEUE, status=None).status == 200, "the token to be known")
    leader = cluster.leader()
    survivors = [web for name, web in webs.items() if name != leader]
    waiting = survivors[0].send("POST", "/v1/queues/later/leases?wait=1m")

    def put(number):
        if number == 100:
            cluster.kill(leader, with_etcd=True)
        key = {"Idempotency-Key": str(number)} if number % 2 else {}
        while survivors[number // 2 % 2].post(f"{QUEUE}/tasks", str(number), headers=key, status=None).status != 201:
            if not key:
                return None
            await_health(survivors[number // 2 % 2], 200)
        return str(number)

    with ThreadPoolExecutor(8) as pool:
        created = set(pool.map(put, range(300))) - {None}
    stored = bag.json("take", "q", "--count", 1000, "--timeout", "0s", status=1)["payloads"]
    assert len(stored) == len(set(stored)) and created <= set(stored)

    await_health(survivors[1], 200)
    survivors[1].post("/v1/queues/later/tasks", "after")
    assert json.load(waiting.getresponse())["tasks"][0]["payload"] == "after"
    assert survivors[0].get("/v1/cluster").json["nodes"]
    for name in webs.keys() - {leader}:
        cluster.stop(name)
