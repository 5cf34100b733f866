"""The limits of docs/limits.md. Each process is capped, so a refusal that comes late or costs much fails the test.

The cap on time is of CPU time, which does not depend on what else the machine is doing.
"""
import gzip
import json
import socket
import struct
import subprocess

import pytest
from harness import PATIENCE
from web import serve_web

K, M, G = 2**10, 2**20, 2**30


def cap(bag, memory=256 * M):
    bag.prefix = ["prlimit", f"--data={memory}", "--cpu=10"]


@pytest.fixture(autouse=True)
def caps(bag):
    cap(bag)


def refusal(bag, *args, **options):
    """The message, which must be short however large the input is."""
    done = bag(*args, status=2, **options)
    assert done.stdout == "" and len(done.stderr) < 8 * K
    return done.stderr


def flow(params="", **step):
    return f"params: {{{params}}}\nsteps: {{step: {json.dumps({'run': 'true'} | step)}}}\n"


def aliases(width, depth):
    levels = (f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]\n" for n in range(depth))
    return "x-0: &a0 text\n" + "".join(levels)


def pegasus(*jobs, rest=""):
    return f"pegasus: '5.0'\njobs: {json.dumps(jobs)}\n{rest}"


FILES = {
    "gzip bomb": (lambda: gzip.compress(b" " * M) * 4096, "200 times its size"),
    "YAML aliases": (lambda: aliases(10, 30) + flow(), "aliases stand for more than 64M"),
    "YAML flow nesting": (lambda: "steps: " + "[" * 99_999, "more than 64 deep"),
    "YAML block nesting": (lambda: "- " * M, "more than 64 deep"),
    "Pegasus YAML nesting": (lambda: "pegasus: '5.0'\njobs: " + "{a: " * M, "more than 64 deep"),
    "JSON nesting": (lambda: '{"name": ' + "[" * M, "more than 64 deep"),
    "XML nesting": (lambda: "<adag>" + "<a>" * M, "XML"),
    "XML entities": (lambda: '<?xml version="1.0"?><!DOCTYPE adag [<!ENTITY a "b">]><adag>&a;</adag>', "entities"),
    "a range": (lambda: flow("n: 1..999999999999", for_each="n"), "20,000,000 tasks"),
    "many ranges": (lambda: flow(", ".join(f"p{n}: 1..20000000" for n in range(500))), "20,000,000"),
    "a fan-out": (lambda: flow("a: 1..99999, b: 1..99999", for_each=["a", "b"]), "20,000,000 tasks"),
    "file names": (lambda: flow("a: 1..99999, b: 1..99999", for_each="a", inputs="{b}"), "more than 1G"),
    "long values in file names": (
        lambda: flow(f"a: 1..4000, b: 1..4000, c: {'x' * K}", for_each=["a", "b"], outputs="{a}/{b}/{c}"), "than 1G"),
    "ids": (lambda: flow(f"a: 1..99999, b: [{'x' * M}]", for_each=["a", "b"]), "more than 1G"),
    "commands": (lambda: flow("a: 1..4000, b: 1..4000", for_each=["a", "b"], run="x" * K), "more than 1G"),
    "one command": (lambda: flow(f"c: {'x' * M}", run=["echo", "{c}" * 9999]), "the limit is 2M"),
    "edges": (lambda: "params: {n: 1..9999}\nsteps: {a: {for_each: n, run: x}, b: {for_each: n, after: a, run: x}}",
              "67,108,864"),
    "retries": (lambda: flow(retries=10_001), "10000"),
    "a call's URL": (lambda: "steps: {a: {http: 'http://127.0.0.1/%s'}}" % ("x" * 16 * K), "at most 16K"),
    "a call's body": (lambda: "steps: {a: {http: {url: 'http://127.0.0.1/', body: %s}}}" % ("x" * 3 * M), "2M"),
    "a replica's pattern": (
        lambda: pegasus({"id": "a", "name": "x", "stdin": "a" * 200},
                        rest=r"replicaCatalog: {replicas: [{lfn: '(a*)*(a*)*\1b', regex: true}]}"), "limit of effort"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_workflow_past_a_limit_is_refused(bag, case):
    content, message = FILES[case]
    bag.write("flow", content())
    assert message in refusal(bag, "run", "flow")


@pytest.mark.parametrize("levels, width, message", [(40, 1, "more than 32 deep"), (30, 2, "20,000,000 tasks")])
def test_sub_workflows_cannot_multiply_without_end(bag, levels, width, message):
    for level in range(levels):
        nodes = ({"id": f"n{n}", "type": "pegasusWorkflow", "file": f"{level + 1}.yml"} for n in range(width))
        bag.write(f"{level}.yml", pegasus(*nodes))
    bag.write(f"{levels}.yml", pegasus({"id": "a", "name": "x", "profiles": {"pegasus": {"runtime": 1}}}))
    assert message in refusal(bag, "run", "--replay", 1, "0.yml")
    assert message in refusal(bag, "plan", "0.yml")


@pytest.mark.parametrize("command", ["inspect huge", "run --csv huge -- true", "run --lines huge -- true",
                                     "plan --machines huge flow", "run --plan huge"])
def test_a_file_of_more_than_1G_is_refused_unread(bag, command):
    bag.write("flow", flow(runtime=1))
    with (bag / "huge").open("wb") as file:
        file.truncate(G + 1)
    assert "more than 1G" in refusal(bag, *command.split())


def test_a_stream_without_end_is_refused(bag):
    bag.server()
    with open("/dev/zero") as zeros:
        assert "at most 16M" in refusal(bag, "put", "q", stdin=zeros)
    lines = bag.spawn("yes", stdout=subprocess.PIPE)
    assert "at most 16M together" in refusal(bag, "put", "q", "--key", "k", stdin=lines.popen.stdout)
    assert bag.queues() == {}
    cap(bag, 2 * G)
    assert "more than 1G" in refusal(bag, "inspect", "/dev/zero")


LONG = "x" * 256
TWENTY_MILLION = [word for n in range(50) for word in ("--range", f"p{n}=1..20000000")]
COMMANDS = {
    "a range": (["run", "--range", "1..999999999999999999", "--", "true"], "20,000,000 tasks"),
    "many ranges": (["run", *TWENTY_MILLION, "--", "true"], "20,000,000 tasks"),
    "rows": (["run", "--range", "1..99999", "--param", "p=" + "x" * 99_999, "--", "true"], "more than 1G"),
    "a row's command": (["run", "--param", "p=" + "x" * 99_999, "--", "echo", "{p}" * 9999], "the limit is 2M"),
    "a call's headers": (["run", "--url", "http://127.0.0.1/", "--header", "A: " + "x" * 64 * K], "at most 64K"),
    "retries": (["run", "--retries", 10_001, "--", "true"], "10000"),
    "a job's name": (["submit", "--name", LONG, "--", "true"], "255"),
    "a queue's name": (["put", LONG, "task"], "255"),
    "a worker's name": (["worker", "--name", LONG], "255"),
    "a resource's name": (["submit", "--resource", LONG, "--", "true"], "255"),
    "a key": (["put", "q", "task", "--key", LONG], "255"),
    "an interface's name": (["call", "x" * 248, "method"], "247"),
    "a method's name": (["call", "Interface", "x" * 9 * K], "8K"),
    "a typed value": (["call", "Interface", "method", "[" * 9999], "deep"),
    "a fleet's name": (["fleet", "add", "local", "--name", "x" * 65], "64"),
    "a fleet's allocations": (["fleet", "add", "local", "--max-workers", 501], "500"),
    "a fleet's arguments": (["fleet", "add", "local", "--worker-arg", "x" * 17 * K], "16K"),
    "plans": (["plan", "flow", "--plans", 101], "100"),
    "effort": (["plan", "flow", "--effort", 1001], "1000"),
    "a margin": (["plan", "flow", "--margin", "25h"], "24h"),
    "workflows to plan": (["plan", *["flow"] * 1001], "1,000 workflows"),
}


@pytest.mark.parametrize("case", COMMANDS)
def test_a_command_past_a_limit_is_refused_and_stores_nothing(bag, case):
    bag.server()
    bag.write("flow", flow(runtime=1))
    words, message = COMMANDS[case]
    assert message in refusal(bag, *words)
    assert bag.json("status")["jobs"] == [] and bag.queues() == {}


@pytest.mark.parametrize("workflow, machine, message", [
    (flow("n: 1..200001", for_each="n", runtime=1), "", "200,000 tasks"),
    (flow("n: 1..99", for_each="n", runtime="300000d"), "", "years"),
    (flow(runtime=1), "cores: 1025", "1024"),
    (flow(runtime=1), "speed: 10001", "10000"),
    (flow(runtime=1), "boot: 367d", "366"),
], ids=["tasks", "work", "cores", "speed", "boot"])
def test_a_problem_past_a_limit_is_not_planned(bag, workflow, machine, message):
    bag.write("flow", workflow)
    bag.write("machines", f"machines: [{{name: m, price: 1, {machine}}}]")
    assert message in refusal(bag, "plan", "flow", "--machines", "machines").replace(",", "" if machine else ",")


def test_an_access_file_has_limits(bag):
    access = {"format": 1, "scope": "admin", "key": "0" * 64, "addresses": ["127.0.0.1:1"] * 65}
    for content, message in [(json.dumps(access), "1 to 64"), (" " * 65 * K, "not an access file"), ("[" * K, "JSON")]:
        bag.write("access.json", content).chmod(0o600)
        assert message in refusal(bag, "status", "--access", "access.json")


def test_a_frame_is_refused_by_its_length_alone(bag):
    bag.server()
    hello = b"\x52\x0b\x08\x01\x11" + struct.pack("<Q", 7)
    for greeting, limit in [(b"", 4 * K), (struct.pack("<I", len(hello)) + hello, 20 * M)]:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(PATIENCE)
            peer.connect(str(bag.directory / "socket"))
            peer.sendall(greeting + struct.pack("<I", limit + 1))
            assert f"larger than the limit of {limit}".encode() in peer.makefile("rb").read()


def job(**fields):
    return json.dumps({"directory": "/"} | fields)


def test_a_request_past_a_limit_gets_a_problem_and_the_server_goes_on(bag):
    cap(bag, 512 * M)
    bag.write("routes.yaml", "routes: [{path: /in, queue: q, body: {text: string}}]")
    web = serve_web(bag, "--routes", "routes.yaml")
    ranges = {f"p{n}": "1..20000000" for n in range(500)}
    for path, body, status, message in [
        ("/v1/jobs", '{"steps": ' + "[" * M, 400, "64 deep"),
        ("/v1/jobs", job(command=["true"] * 1_000_001), 400, "1,000,000 values"),
        ("/v1/jobs", job(command="true", range="1..999999999999"), 400, "20,000,000 tasks"),
        ("/v1/jobs", job(command="true", range=[f"{name}={text}" for name, text in ranges.items()]), 400, "20,000,000"),
        ("/v1/jobs", job(steps={"a": {"run": "true"}}, params=ranges), 400, "20,000,000"),
        ("/v1/calls/Interface/method", "[" * M, 400, "64 deep"),
        ("/v1/calls/Interface/method?timeout=6m", "[]", 400, "at most 5m"),
        ("/v1/queues/q/batches", "x\n" * 1_000_001, 413, "a million tasks"),
        ("/v1/queues/q/leases?count=1001", None, 400, "to 1000"),
        ("/v1/queues/q/leases?wait=6m", None, 400, "at most 5m"),
        ("/v1/queues/q/leases?lease=25h", None, 400, "at most 24h"),
        ("/in", json.dumps({"text": "x" * 64 * K}), 413, "65536 bytes"),
    ]:
        assert message in web.post(path, body, status).json["detail"], path
    assert "200" in web.post("/v1/queues/q/tasks", "x", 400, headers={"Idempotency-Key": "k" * 201}).json["detail"]
    assert web.get("/v1/jobs").json["jobs"] == [] and bag.queues() == {}


def test_a_reply_that_is_a_gzip_bomb_fails_its_task(bag, site):
    cap(bag, 512 * M)
    site.answer = lambda request: (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(64 * M), 1))
    assert "at most 4M" in bag("run", "--url", site.url, status=1).stderr


def test_a_bag_at_its_capacity_refuses_new_work(bag):
    bag.server("--capacity", "8M")
    done = bag("put", "q", input=f"{'x' * K}\n" * 64 * K, status=None)
    assert done.returncode != 0 and "capacity" in done.stderr
    assert bag("take", "q").stdout == "x" * K + "\n"
