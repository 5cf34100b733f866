"""Queues over HTTP: depths and counters, leases that any gateway can settle, answers, and metrics."""
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, until
from web import Web, new_token, serve_web, start_gateway

QUEUE = "/v1/queues/q"


def put(web, payload="x", query="", queue=QUEUE):
    return web.post(f"{queue}/tasks?{query}", payload).json["id"]


def take(web, query="wait=50s", queue=QUEUE, **options):
    [task] = web.post(f"{queue}/leases?{query}", status=200, **options).json["tasks"]
    return task


def settle(web, task, verb, body=None, status=204, queue=QUEUE, **options):
    return web.post(f"{queue}/leases/{task['lease']}/{verb}", body, status, **options)


def start_poll(web, method="POST", path=f"{QUEUE}/leases?wait=50s", **options):
    """Returns once the bag has it: a later request that has been there and back was behind it."""
    connection = web.send(method, path, **options)
    web.get(QUEUE)
    web.get(QUEUE)
    return connection


def result(connection, status=200):
    response = connection.getresponse()
    body = response.read()
    connection.close()
    assert response.status == status, body
    return json.loads(body)


@pytest.fixture
def web(bag):
    return serve_web(bag)


def test_depths_are_those_of_the_command_line_and_counters_outlast_the_tasks(bag, web):
    bag("put", "q", input="a\nb\nc\n")
    put(web, query="at=+1h", queue="/v1/queues/later%2Fon")
    settle(web, take(web), "finish")
    listed = web.get("/v1/queues").json
    assert [(queue.pop("put"), queue.pop("finished")) for queue in listed["queues"]] == [(1, 0), (3, 1)]
    assert listed == bag.json("queue", "list") | {"next": None}
    bag("take", "q", "--count", 2)
    assert [queue["name"] for queue in web.get("/v1/queues").json["queues"]] == ["later/on"]
    [emptied] = web.get("/v1/queues?with_emptied=1&after=later%2Fon").json["queues"]
    assert (emptied["name"], emptied["ready"], emptied["put"], emptied["finished"]) == ("q", 0, 3, 3)
    assert web.get(QUEUE).json == emptied | {"dead_tasks": []}


def test_the_counters_of_emptied_queues_are_bounded(web):
    def use(number):
        queue = f"/v1/queues/q{number}"
        put(web, queue=queue)
        settle(web, take(web, queue=queue), "finish", queue=queue)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, range(2100)))
    assert web.get("/v1/queues").json["queues"] == []
    assert 1000 <= len(web.get("/v1/queues?with_emptied=1").json["queues"]) < 2000


def test_a_task_taken_through_one_gateway_is_settled_through_another(bag, web):
    other = Web(start_gateway(bag), web.token)
    first, second = put(web, b"\xff\0"), put(web, "b", "retries=0")
    binary, text = other.post(f"{QUEUE}/leases?count=5", status=200).json["tasks"]
    other.process.kill()
    assert (binary["id"], binary["attempt"], binary["payload"], text["payload"]) == (first, 1, {"hex": "ff00"}, "b")
    assert bag.workers() == {} and web.get(QUEUE).json["running"] == 2
    settle(web, binary, "extend?lease=1h")
    settle(web, binary, "finish", b"\xfe")
    settle(web, text, "fail", "no good")
    assert web.get(f"{QUEUE}/tasks/{first}").json == {"id": first, "stage": "answered", "answer": {"hex": "fe"}}
    assert web.get(f"{QUEUE}/tasks/{second}").json == {"id": second, "stage": "dead", "error": "no good"}
    assert web.get(QUEUE).json["dead_tasks"] == [{"id": second, "attempts": 1, "error": "no good", "payload": "b"}]


def test_a_take_waits_for_a_task_or_ends_with_204(web):
    web.post(f"{QUEUE}/leases", status=204)
    web.post(f"{QUEUE}/leases?wait=50ms", status=204)
    polls = [start_poll(web) for _ in range(5)]
    for number, poll in enumerate(polls):
        put(web, str(number))
        assert result(poll)["tasks"][0]["payload"] == str(number)


def test_a_client_that_leaves_while_waiting_costs_no_attempt(bag, web):
    other = Web(start_gateway(bag), web.token)
    left_behind = start_poll(other)
    other.process.kill()
    left_behind.close()
    start_poll(web).close()
    web.get(QUEUE)
    put(web)
    assert take(web)["attempt"] == 1


def test_a_token_that_is_revoked_while_it_waits_gets_no_task(bag, web):
    token = new_token(bag, "take:q", options=["--name", "taker"])
    until(lambda: web.post(f"{QUEUE}/leases", status=None, token=token).status == 204)
    poll = start_poll(web, token=token)
    [entry] = [each for each in bag.json("token", "list")["tokens"] if each["name"] == "taker"]
    bag("token", "revoke", entry["id"])
    until(lambda: web.get(QUEUE, status=None, token=token).status == 401)
    put(web)
    result(poll, 401)
    assert take(web)["attempt"] == 1


def test_a_lease_that_runs_out_is_blamed_and_outdated(web):
    task_id = put(web)
    tasks = [take(web, "wait=50s&lease=20ms") for _ in range(5)]
    assert [task["attempt"] for task in tasks] == [1, 2, 3, 4, 5]
    assert web.get(f"{QUEUE}/tasks/{task_id}?wait=50s").json["error"] == "Its lease ran out."
    for verb in ("extend", "finish", "fail"):
        settle(web, tasks[0], verb, status=410)


def test_extend_sets_when_a_lease_runs_out(web):
    put(web)
    first = take(web, "lease=1h")
    settle(web, first, "extend?lease=10ms")
    second = take(web)
    settle(web, first, "finish", status=410)
    settle(web, second, "fail")
    assert take(web)["attempt"] == 3


def test_finishing_twice_is_harmless(web):
    task_id = put(web)
    task = take(web)
    key = {"Idempotency-Key": "k"}
    settle(web, task, "finish", "first", headers=key)
    settle(web, task, "finish", "first", headers=key)
    settle(web, task, "finish", "second", status=409, headers=key)
    settle(web, task, "finish", "second", status=410)
    assert web.get(f"{QUEUE}/tasks/{task_id}").json["answer"] == "first"
    assert web.get(QUEUE).json["finished"] == 1


def test_a_lease_needs_the_right_to_its_own_queue(bag):
    tokens = {scope: new_token(bag, scope) for scope in ("take:other", "put:q", "read")}
    web = serve_web(bag)
    other = "/v1/queues/other"
    task_id = put(web)
    put(web, queue=other)
    task, own = take(web, "lease=1h"), take(web, queue=other, token=tokens["take:other"])
    for token in tokens.values():
        web.post(f"{QUEUE}/leases", status=403, token=token)
        web.get(f"{QUEUE}/tasks/{task_id}", status=403, token=token)
        settle(web, task, "finish", status=403, token=token)
    mixed = {"lease": own["lease"].split("-")[0] + task["lease"][16:]}
    for verb in ("extend?lease=1ms", "finish", "fail"):
        settle(web, task, verb, status=410, queue=other, token=tokens["take:other"])
        settle(web, mixed, verb, status=410)
    settle(web, task, "finish")


@pytest.mark.parametrize("path, field", [
    ("leases?count=0", "count"), ("leases?count=1001", "count"), ("leases?wait=6m", "wait"),
    ("leases?lease=0", "lease"), ("leases?lease=soon", "lease"),
    ("leases?lease=25h", "lease"), ("leases/x/finish", "lease"), ("leases/0000000000000000-1-1/finish", "lease"),
    ("leases/00000000000000ab-1/fail", "lease"), ("leases/00000000000000ab-1-4294967297/extend", "lease"),
])
def test_a_bad_parameter_is_named(web, path, field):
    assert web.post(f"{QUEUE}/{path}", status=400).json["field"] == field


def test_a_tasks_stage_can_be_read_and_waited_for(web):
    task_id, later, silent = put(web), put(web, query="at=+1h"), put(web)
    path = f"{QUEUE}/tasks/{task_id}"
    assert web.get(path).json == {"id": task_id, "stage": "ready"}
    assert web.get(f"{QUEUE}/tasks/{later}").json["stage"] == "delayed"
    task = take(web)
    polls = [start_poll(web, "GET", f"{path}?wait=50s") for _ in range(2)]
    assert web.get(f"{path}?wait=20ms").json["stage"] == "running"
    settle(web, task, "finish?empty_answer=1")
    assert [result(poll) for poll in polls] == 2 * [{"id": task_id, "stage": "answered", "answer": ""}]
    settle(web, take(web), "finish")
    assert web.get(f"{QUEUE}/tasks/{silent}").json["stage"] == "gone"
    web.get(f"{QUEUE}/tasks/999", status=404)
    web.get(f"{QUEUE}/tasks/{2**64 - 1}", status=400)
    web.get(f"{QUEUE}/tasks/abc", status=400)


def test_takers_and_native_consumers_take_turns(bag, web):
    native = bag.start("take", "q", "--count", 1000)
    until(lambda: any(worker["queues"] for worker in bag.workers().values()))
    for turn in range(4):
        poll = start_poll(web)
        put(web, f"native {turn}")
        until(lambda: web.get(QUEUE).json["finished"] == 2 * turn + 1)
        put(web, "http")
        [task] = result(poll)["tasks"]
        assert task["payload"] == "http"
        settle(web, task, "finish")
        until(lambda: f"native {turn}" in native.stdout)


def outlast(web, interruption):
    """One lease is held, one will run out, and one take is waiting."""
    for payload in ("kept", "lost"):
        put(web, payload)
    kept, lost = take(web, "lease=1h"), take(web, "lease=1h")
    poll = start_poll(web)
    settle(web, lost, "extend?lease=3s")
    interruption()
    [again] = result(poll)["tasks"]
    assert (again["payload"], again["attempt"]) == ("lost", 2)
    settle(web, kept, "finish")
    settle(web, again, "finish")
    assert web.get("/v1/queues").json["queues"] == []


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_leases_and_waits_outlast_a_restart(bag, end):
    token = new_token(bag, "admin")
    server = bag.server()
    outlast(Web(start_gateway(bag), token), lambda: (getattr(server, end)(), bag.server()))


def test_leases_and_waits_outlast_a_failover(bag, cluster):
    cluster.init().start()
    token = new_token(bag, "admin")
    outlast(Web(start_gateway(bag), token), lambda: cluster.kill(cluster.leader()))
    cluster.verify()


def samples(web):
    lines = web.get("/metrics").text.splitlines()
    families = [line.split()[2] for line in lines if line.startswith("# TYPE")]
    found = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert len(set(families)) == len(families) and {name.split("{")[0] for name in found} <= set(families)
    return {name.removeprefix("taskbag_"): int(value) for name, value in found.items()}


def test_metrics_count_queues_jobs_workers_and_responses(bag, web):
    bag.worker("w")
    bag("run", "--range", "1..3", "--", "test", "{}", "-lt", "3", status=1)
    put(web, "abc", queue="/v1/queues/a%22b%5Cc")
    put(web, queue="/v1/queues/%FF")
    put(web)
    settle(web, take(web), "finish")
    web.get("/metrics", status=401, token=None)
    assert samples(web).items() >= {
        "up": 1, "nodes": 1, r'queue_tasks{queue="a\"b\\c",state="ready"}': 1, r'queue_bytes{queue="a\"b\\c"}': 3,
        'queue_put_total{queue="0xff"}': 1, 'queue_finished_total{queue="q"}': 1, 'jobs{state="not_ok"}': 1,
        'job_tasks{state="ok"}': 2, 'job_tasks{state="failed"}': 1, 'workers{state="idle"}': 1,
        'http_responses_total{code="2xx"}': 5, 'http_responses_total{code="4xx"}': 1,
    }.items()


def test_without_its_bag_a_gateway_gives_its_own_metrics_and_no_tasks(bag):
    token = new_token(bag, "admin")
    server = bag.server()
    web = Web(start_gateway(bag), token)
    server.kill()
    found = until(lambda: (found := samples(web))["up"] == 0 and found)
    assert found["http_connections"] >= 1 and "nodes" not in found
    web.post(f"{QUEUE}/leases", status=503)


def test_the_python_example_produces_and_works(bag):
    token = new_token(bag, "put:squares", "take:squares")
    example = sys.executable, "-I", "-S", ROOT / "examples/python/squares.py"
    env = {"TASKBAG_URL": serve_web(bag).url, "TASKBAG_TOKEN": token}
    bag.spawn(*example, "work", env=env)
    producer = bag.spawn(*example, 3, "x", 10**20, env=env)
    assert producer.wait() == 0
    assert producer.stdout == f"3: 9\nx: not a whole number\n{10**20}: {10**40}\n"
