"""Jobs, logs, workers, nodes and events over HTTP."""
import json
import signal
import time
from urllib.parse import quote

import pytest

import openapi
from harness import PATIENCE, await_file, until
from web import Web, new_token, serve_web, start_gateway


class Events:
    def __init__(self, web, query="", **options):
        self._connection = web.send("GET", "/v1/events" + query, **options)
        self._stream = self._connection.getresponse()
        assert (self._stream.status, self._stream.headers.get_content_type()) == (200, "text/event-stream")
        self.seen = []
        assert self.next() == ("reset", {})

    def next(self):
        """None at the end of the stream."""
        fields, deadline = {}, time.monotonic() + PATIENCE
        for line in self._stream:
            assert time.monotonic() < deadline, f"gave up waiting for an event, after {self.seen[-3:]}"
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value
            if line == b"\n" and "event" in fields:
                self.seen.append((fields["event"], json.loads(fields["data"])))
                openapi.check_event(*self.seen[-1])
                return self.seen[-1]
        return None

    def expect(self, name, holds=lambda data: True):
        return next(data for kind, data in iter(self.next, None) if kind == name and holds(data))


@pytest.fixture
def web(bag):
    web = serve_web(bag, env={"GATEWAY_ONLY": "1"})
    bag.worker("w")
    return web


def submit(web, bag, **job):
    return web.post("/v1/jobs", json={"directory": str(bag.cwd)} | job).json


def ended(web, job):
    return web.get(f"/v1/jobs/{job}?wait=50s").json


def log(web, job, task, query="", **options):
    return web.get(f"/v1/jobs/{job}/tasks/{quote(str(task), safe='')}/log{query}", **options)


def test_jobs_are_listed_in_pages_and_found_by_name_or_id(bag, web):
    for name in ["a", "b/c d", "a"]:
        bag("run", "--name", name, "--", "true")
    page = web.get("/v1/jobs?limit=2").json
    assert ([job["id"] for job in page["jobs"]], page["next"]) == ([3, 2], 2)
    assert web.get("/v1/jobs?before=2").json == {"jobs": [bag.job("1")], "next": None}
    assert [web.get(f"/v1/jobs/{name}").json["id"] for name in ["a", "b%2Fc%20d", "1"]] == [3, 2, 1]
    for path in ["/v1/jobs/z", "/v1/jobs/z/tasks", "/v1/jobs/a/tasks/2/log", "/v1/events?job=z"]:
        web.get(path, status=404)
    for path, field in [("?limit=0", "limit"), ("/a/tasks?state=ok,fialed", "state"), ("/a?wait=1h", "wait")]:
        assert web.get("/v1/jobs" + path, status=400).json["field"] == field


def test_tasks_come_in_pages_and_by_state_as_the_command_line_has_them(bag, web):
    bag("run", "--name", "j", "--range", "1..5", "--shell", "--", "echo oops {} >&2; [ {} -lt 4 ]", status=1)
    first = web.get("/v1/jobs/j/tasks?limit=3").json
    rest = web.get(f"/v1/jobs/j/tasks?from={first['next']}").json
    assert rest["next"] is None
    for index, (task, result) in enumerate(zip(first["tasks"] + rest["tasks"], bag.results("j"), strict=True)):
        assert task["index"] == index and result.items() <= task.items()
    failed = web.get("/v1/jobs/j/tasks?state=failed,lost").json["tasks"]
    assert [task["stderr"] for task in failed] == ["oops 4\n", "oops 5\n"]


def test_a_log_is_the_bytes_of_one_attempt(bag, web):
    script = r"if [ -e once ]; then seq 2000000; else touch once; printf '<b>\377'; false; fi"
    bag("run", "--name", "j", "-q", "--retries", 1, "--shell", "--", script)
    assert log(web, "j", 1).text == bag("log", "j", 1, "--attempt", 2).stdout
    first = log(web, "j", 1, "?attempt=1")
    assert (first.body, first.headers["X-Content-Type-Options"]) == (b"<b>\xff", "nosniff")
    assert "2 attempts" in log(web, "j", 1, "?attempt=3", status=404).json["detail"]


def test_a_sweep_runs_with_its_own_environment_which_no_answer_holds(bag, web):
    job = {"command": 'echo {n} {word} {x} ${#KEY} "$GATEWAY_ONLY" "$PWD"', "range": "1..2", "env": {"KEY": "hush"},
           "rows": [{"word": "$(a b) \U0001f600"}], "params": {"x": [1.5]}, "directory": str(bag.cwd), "name": "s"}
    created = web.post("/v1/jobs", json=job)
    assert created.json == {"id": 1, "name": "s", "total": 2, "warnings": []}
    assert ended(web, 1)["ok"] == 2
    assert log(web, "s", 2).text == f"2 $(a b) \U0001f600 1.5 4  {bag.cwd}\n"
    for path in [created.headers["Location"], "/v1/jobs", "/v1/jobs/s/tasks", "/v1/workers"]:
        assert "hush" not in web.get(path).text


def test_options_mean_what_they_do_on_the_command_line(bag, web):
    submit(web, bag, command=["sleep", 50], timeout="50ms", timeout_retries=1, priority=2, on="w")
    assert ended(web, "sleep")["timed_out"] == 1
    assert bag.results("sleep")[0]["attempts"] == 2
    submit(web, bag, command=["true"], resources={"licence": 2})
    assert "licence" in web.get("/v1/jobs/true?wait=10ms").json["notes"][0]


def test_steps_depend_on_each_other_and_their_inputs_are_for_the_worker_to_find(bag, web):
    steps = {"make": {"run": "echo {n} > {outputs}", "for_each": "n", "outputs": "{n}.txt"},
             "sum": {"run": "cat {inputs}", "inputs": "{n}.txt"},
             "lacking": {"run": "true", "inputs": "absent"},
             "last": {"run": "true", "after": ["sum", "lacking"]}}
    submit(web, bag, params={"n": "1..2"}, steps=steps)
    ended(web, "workflow")
    tasks = web.get("/v1/jobs/workflow/tasks?parents=1").json["tasks"]
    assert [(task["state"], task["parents"]) for task in tasks] == [
        ("ok", []), ("ok", []), ("ok", [0, 1]), ("failed", []), ("blocked", [2, 3])]
    assert "lacking" in tasks[4]["reason"]
    assert (log(web, 1, "sum").text, log(web, 1, "make[n=1]").text) == ("1\n2\n", "")


def test_a_bad_job_is_refused_by_its_field_and_nothing_is_stored(bag, web):
    loop = {"a": {"run": "true", "after": "b"}, "b": {"run": "true", "after": "a"}}
    for field, words, change in [
        ("retrys", 'Did you mean "retries"', {"retrys": 1}),
        ("max_failures", "max_failures: ", {"max_failures": 0}),
        ("timeout", "belongs here", {"timeout": [1]}),
        ("expires", "expires must be later than at", {"at": "+2h", "expires": "+1h"}),
        ("memory", "less than 1M", {"memory": 512}),
        ("resources", "whole number", {"resources": {"licence": -1}}),
        ("directory", "absolute", {"directory": "here"}),
        ("directory", "absolute", {"directory": None}),
        ("env", "object", {"env": ["HOME"]}),
        ("env", "NUL", {"env": {"A": "\0"}}),
        ("command", "no program", {"command": []}),
        ("command", "not both", {"steps": {}}),
        ("command", "alpha", {"command": ["echo", "{alhpa}"], "rows": [{"alpha": 1}]}),
        ("rows", "Row 2", {"rows": [{"a": 1}, {"b": 1}]}),
        ("range", "not a range", {"range": "1-3"}),
        ("range", "tasks", {"range": ["a=1..100000", "b=1..100000"]}),
        ("steps", "cycle", {"command": None, "steps": loop}),
        ("steps", 'no key "rnu"', {"command": None, "steps": {"a": {"rnu": "true"}}}),
    ]:
        problem = web.post("/v1/jobs", json={"command": ["true"], "directory": "/"} | change, status=400).json
        assert problem["field"] == field and words in problem["detail"], problem
    for body, words in [("", "not valid JSON"), ("command: x", "not valid JSON"), ("[]", "object"), ("[" * 65, "deep"),
                        ('{"on": "a", "on": "b"}', "repeated"), (json.dumps([0] * 10**6), "1,000,000 values")]:
        assert words in web.post("/v1/jobs", body, status=400).json["detail"]
    assert web.get("/v1/jobs").json["jobs"] == []


def test_a_job_that_got_201_outlives_the_server_and_its_key_makes_no_second(bag):
    web = serve_web(bag)
    job, key = {"command": ["true"], "range": "1..300000", "directory": "/", "at": "+1h"}, {"Idempotency-Key": "k"}
    first = web.post("/v1/jobs", json=job, headers=key).json
    web.process.kill()
    web = Web(bag.server("--http", "127.0.0.1:0"), web.token)
    assert web.post("/v1/jobs", json=job, headers=key).json == first
    web.post("/v1/jobs", json=job | {"name": "other"}, headers=key, status=409)
    assert [job["total"] for job in web.get("/v1/jobs").json["jobs"]] == [300000]


def test_cancel_retry_and_forget(bag, web):
    submit(web, bag, name="j", command=await_file("go"), range="1..3", slots=1)
    until(lambda: bag.job("j")["running"])
    web("DELETE", "/v1/jobs/j", status=409)
    drained = web.post("/v1/jobs/j/cancel?drain=1", status=200).json
    assert (drained["running"], drained["cancelled"]) == (1, 2)
    web.post("/v1/jobs/j/cancel", status=200)
    assert ended(web, "j")["cancelled"] == 3
    assert web.post("/v1/jobs/j/retry", status=200).json["ended"] is None
    waiting = web.send("GET", "/v1/jobs/j?wait=5m")
    bag.write("go", "")
    assert json.load(waiting.getresponse())["ok"] == 3
    assert web("DELETE", "/v1/jobs/j").json["id"] == 1
    web.get("/v1/jobs/1", status=404)


def test_events_tell_of_jobs_workers_and_queues(bag):
    web = serve_web(bag)
    events = Events(web)
    submit(web, bag, command=await_file("go"), name="j")
    events.expect("job", lambda job: job["waiting"] == 1 and job["notes"])
    worker = bag.worker("w")
    events.expect("workers", lambda data: [each["state"] for each in data["workers"]] == ["busy"])
    assert web.get("/v1/workers").json == bag.json("workers")
    bag("workers", "drain", "w")
    events.expect("workers", lambda data: data["workers"][0]["state"] == "draining")
    bag.write("go", "")
    assert events.expect("job", lambda job: job["ended"]) == bag.job("j")
    assert worker.wait() == 0
    bag("forget", "j")
    assert events.expect("forgotten") == {"id": 1}
    bag("put", "q", input="a\n")
    events.expect("queues")
    bag("queue", "purge", "q")
    events.expect("queues")


def test_a_stream_for_one_job_has_no_other_and_ends_with_its_token(bag, web):
    made = bag.json("token", "create", "--scope=read")
    submit(web, bag, command=await_file("go"), name="mine")
    events = Events(web, "?job=mine", token=made["token"])
    bag("run", "--", "true")
    bag.write("go", "")
    events.expect("job", lambda job: job["ok"])
    bag("token", "revoke", made["id"])
    until(lambda: web.get("/v1/jobs", token=made["token"], status=None).status == 401, "the gateway to hear of it")
    bag("forget", "mine")
    assert {data["name"] for _, data in events.seen[1:] + list(iter(events.next, None))} == {"mine"}


def test_nothing_is_missed_while_the_gateway_is_away_from_its_bag(bag):
    token = new_token(bag, "admin")
    server = bag.server()
    web = Web(start_gateway(bag), token)
    assert web.get("/v1/cluster").json["nodes"][0]["role"] == "leader"
    submit(web, bag, command=["true"])
    events, one, waiting = Events(web), Events(web, "?job=1"), web.send("GET", "/v1/jobs/1?wait=5m")
    server.kill()
    events.expect("cluster", lambda data: data["leader"] is None)
    web.process.signal(signal.SIGSTOP)
    bag.server()
    bag("cancel", 1)
    web.process.signal(signal.SIGCONT)
    events.expect("reset")
    events.expect("cluster", lambda data: data["leader"])
    one.expect("job", lambda job: job["cancelled"])
    assert json.load(waiting.getresponse())["cancelled"] == 1


def test_on_a_cluster_roles_are_pushed_and_a_log_is_put_together_from_its_nodes(bag, cluster):
    cluster.init().start()
    bag.worker("w")
    web = Web(start_gateway(bag), new_token(bag, "admin"))
    old = cluster.leader()
    nodes = web.get("/v1/cluster").json
    assert nodes["leader"] == old and {node["name"] for node in nodes["nodes"]} == set(cluster.names)
    events = Events(web)
    submit(web, bag, name="j", command=f"seq 300000; {await_file('go')}; echo two")
    first = "".join(f"{n}\n" for n in range(1, 300001))
    until(lambda: log(web, "j", 1).text == first)
    bag("cluster", "transfer")
    events.expect("cluster", lambda data: data["leader"] not in (None, old))
    bag.write("go", "")
    assert ended(web, "j")["ok"] == 1
    whole = log(web, "j", 1)
    assert whole.text == first + "two\n" and "Taskbag-Incomplete" not in whole.headers
    cluster.kill(old)
    events.expect("cluster", lambda data: (old, "down") in [(node["name"], node["role"]) for node in data["nodes"]])
    part = log(web, "j", 1)
    assert part.text.endswith("two\n") and part.headers["Taskbag-Incomplete"] == f"{old} is down"


def test_a_job_of_calls_needs_no_directory_and_its_headers_are_never_shown(site, web):
    headers = {"X-Key": "hush"}
    web.post("/v1/jobs", json={"steps": {"ask": {"http": {"url": site.url + "/ask", "headers": headers}}},
                               "webhook": {"url": site.url + "/told", "headers": headers}})
    until(lambda: len(site.requests) == 2, "the call and the webhook")
    assert [(each.path, each.headers["X-Key"]) for each in site.requests] == [("/ask", "hush"), ("/told", "hush")]
    assert web.get("/v1/jobs/1/tasks").json["tasks"][0]["reply"]["body"] == "fine\n"
    for path in ["", "/1/tasks", "/1/tasks/ask/log", "/webhook:1/tasks"]:
        assert "hush" not in web.get("/v1/jobs" + path).text
    refused = web.post("/v1/jobs", json={"command": "true", "directory": "/", "webhook": "no url"}, status=400)
    assert refused.json["field"] == "webhook"
