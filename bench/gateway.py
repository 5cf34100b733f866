"""Durable POSTs through the gateway, beside one nginx worker that answers with a fixed 201."""

import json
import random
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from . import bag
from .figures import Figure
from .places import NGINX, TASKBAG, scratch
from .ports import LOOPBACK, free_ports, listens
from .process import MIB, Failure, Process, memory_bytes, numbers_from, output_of
from .rounds import take_turns

ROUNDS = 3
SECONDS = 3
CONNECTIONS = (64, 256, 512)
BATCH = 1_000
BATCH_CONNECTIONS = 8
EXACT_POSTS = 50_000
IDLE = 10_000
TASKS = "/v1/queues/bench/tasks"

NGINX_SETTINGS = """
daemon off; worker_processes 1; pid nginx.pid; error_log stderr;
events { worker_connections 2048; }
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen %s:%d backlog=4096; location / { default_type application/json; return 201 '{"id":"1"}'; } }
}
"""
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body"):read("*a")
wrk.headers["Authorization"] = "Bearer %s"
function done(summary, latency)
  local errors = summary.errors
  local file = io.open("figures", "w")
  file:write(string.format(
    '{"answers": %%d, "seconds": %%f, "p99_ms": %%f, "faults": %%d}', summary.requests, summary.duration / 1e6,
    latency:percentile(99) / 1e3, errors.status + errors.connect + errors.read + errors.write + errors.timeout))
  file:close()
end
"""
# wrk ends with requests in flight. With this it stops asking in time to hear every answer.
QUOTA = "left = %d\nfunction delay() left = left - 1; return left < 0 and 1e6 or 0 end\n"


@dataclass(frozen=True)
class Site:
    process: Process
    port: int
    token: str = "none"

    def wrk(self, path: str, connections: int, lines: int = 1, script: str = "") -> dict[str, float]:
        directory = self.process.directory
        rows = (random.randbytes(bag.PAYLOAD_BYTES // 2).hex() for _ in range(lines))
        (directory / "body").write_text("\n".join(rows))
        (directory / "post.lua").write_text(SCRIPT % self.token + script)
        output_of(directory, "wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", "post.lua",
                  f"http://{LOOPBACK}:{self.port}{path}")
        figures: dict[str, float] = json.loads((directory / "figures").read_text())
        if figures["faults"]:
            raise Failure(f"{figures['faults']} requests to {path} were not answered with 201")
        return figures | {"rate": lines * figures["answers"] / figures["seconds"]}

    def stored(self) -> int:
        listed = json.loads(output_of(self.process.directory, TASKBAG, "queue", "list", "--json"))
        return sum(queue["ready"] for queue in listed["queues"])


@contextmanager
def new_gateway() -> Iterator[Site]:
    with scratch() as directory, bag.server_in(directory, "--http", f"{LOOPBACK}:0") as server:
        token = output_of(directory, TASKBAG, "token", "create", "--scope", "put:bench").strip()
        yield Site(server, bag.http_port(server), token)


def through_nginx(connections: int) -> dict[str, float]:
    [port] = free_ports(1)
    with scratch() as directory:
        (directory / "nginx.conf").write_text(NGINX_SETTINGS % (LOOPBACK, port))
        with Process(directory, NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr") as nginx:
            nginx.wait_until(lambda: listens(port))
            return Site(nginx, port).wrk(TASKS, connections)


def through_gateway(connections: int, path: str = TASKS, lines: int = 1) -> dict[str, float]:
    with new_gateway() as site:
        figures = site.wrk(path, connections, lines)
        if not 0 <= site.stored() / lines - figures["answers"] <= connections:
            raise Failure(f"{site.stored()} tasks were stored for {figures['answers']} answers")
        return figures


def in_turns(*contenders: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
    """The median of each figure, for each contender."""
    runs = take_turns(contenders, lambda run: run(), ROUNDS)
    return [{name: median(run[name] for run in runs[each]) for name in runs[each][0]} for each in contenders]


def posts(connections: int) -> list[Figure]:
    gateway, nginx = in_turns(partial(through_gateway, connections), partial(through_nginx, connections))
    return [
        Figure(f"POSTs, {connections} connections", gateway["rate"], "/s", "nginx", nginx["rate"], at_least=0.5),
        Figure("  p99", gateway["p99_ms"], "ms", at_most=20),
    ]


def exact_count() -> Figure:
    with new_gateway() as site:
        answers = site.wrk(TASKS, max(CONNECTIONS), script=QUOTA % EXACT_POSTS)["answers"]
        return Figure("Queued by a run that drains", site.stored(), "tasks", "201s", answers, at_least=1, at_most=1)


def native_puts() -> dict[str, float]:
    with bag.new_server() as server:
        return {"rate": numbers_from(server.directory, *bag.load_command("put", 8_000_000))["tasks_per_s"]}


def batches() -> Figure:
    ours = partial(through_gateway, BATCH_CONNECTIONS, "/v1/queues/bench/batches", BATCH)
    rate, native = (figures["rate"] for figures in in_turns(ours, native_puts))
    return Figure(f"Tasks in batches of {BATCH:,}", rate, "/s", "A Producer", native, at_least=0.5)


def idle_connections() -> Figure:
    """Each has been used once, so that it has whatever buffers it keeps."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with new_gateway() as site, ExitStack() as clients:
        head = f"POST {TASKS} HTTP/1.1\r\nAuthorization: Bearer {site.token}\r\nContent-Length: 100\r\n\r\n"
        for _ in range(IDLE):
            client = clients.enter_context(socket.create_connection((LOOPBACK, site.port)))
            client.sendall(head.encode() + bytes(100))
            if b" 201 " not in client.recv(1000):
                raise Failure("an idle connection's request was refused")
        if len(list(Path(f"/proc/{site.process.pid}/fd").iterdir())) < IDLE:
            raise Failure("the gateway has closed idle connections")
        memory = memory_bytes(site.process.pid, "VmRSS") / MIB
    return Figure(f"The server's RSS with {IDLE:,} idle connections", memory, "MiB", at_most=190)


def measure() -> list[Figure]:
    return [*(figure for count in CONNECTIONS for figure in posts(count)), exact_count(), batches(), idle_connections()]
