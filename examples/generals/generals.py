#!/usr/bin/env python3
"""One of three armies, which must all strike at the same time. README.md tells the story."""

import argparse
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from datetime import date, datetime
from datetime import time as clock
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LATEST_S = 2  # An army that cannot strike within this of the time does not strike at all.
LONGEST_BODY = 100

# An order is one task, so it is held whole or not at all. It gives each army a task of its own. It runs more than
# once, and the keys keep it from giving any twice. An army's worker knows whom to signal.
RELAY = """
for army in 0 1 2; do
  "$ARMY_TASKBAG" submit --dir "$ARMY_CAMP" --key "$1-$army" --name "strike-$army" --on "army-$army" \
    --at "$2" --expires "$3" -- sh -c 'kill -USR1 "$ARMY_PID"'
done
"""


def find_taskbag() -> str:
    built = Path(__file__).resolve().parents[1] / "taskbag"
    return str(built) if built.is_file() else shutil.which("taskbag") or sys.exit("taskbag is not on PATH")


def parse_time(text: str) -> float:
    """Reads +30s, 18:45, 18:45:30, RFC 3339, or seconds since the epoch."""
    if text.startswith("+"):
        return time.time() + float(text.removesuffix("s"))
    if "-" in text:
        return datetime.fromisoformat(text).timestamp()
    return datetime.combine(date.today(), clock.fromisoformat(text)).timestamp() if ":" in text else float(text)


def shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


class Army:
    def __init__(self, number: int, camp: Path, first_port: int) -> None:
        self.name = f"army-{number}"
        self.node = f"node{number + 1}"
        self.role = "arriving"
        self._camp = camp.resolve()
        self._first_port = first_port
        self._taskbag = find_taskbag()
        self._env = os.environ | {
            "ARMY_PID": str(os.getpid()), "ARMY_CAMP": str(self._camp), "ARMY_TASKBAG": self._taskbag}
        self._children: list[subprocess.Popen[bytes]] = []

    def say(self, text: str) -> None:
        os.write(sys.stdout.fileno(), f"{self.name}: {text}\n".encode())  # Unlike print, it is safe in a handler.

    def taskbag(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [self._taskbag, "--dir", str(self._camp), *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd="/")

    def arrive(self) -> None:
        """The first army to arrive sets up the cluster. Then each starts its own node and a worker."""
        self._camp.parent.mkdir(parents=True, exist_ok=True)
        with self._camp.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._camp.exists():
                addresses = [f"127.0.0.1:{self._first_port + 3 * army}" for army in (1, 2, 3)]
                if (done := self.taskbag("cluster", "init", *addresses)).returncode != 0:
                    sys.exit(done.stderr)
        node = str(self._camp / self.node)
        for command in ["server", "--lease", "5s"], ["worker", "--name", self.name, "--slots", "4"]:
            falls_with_us = ["setpriv", "--pdeathsig", "KILL", self._taskbag, *command, "--dir", node]
            self._children.append(subprocess.Popen(falls_with_us, env=self._env, start_new_session=True))

    def watch_role(self) -> None:
        while all(child.poll() is None for child in self._children):
            nodes = json.loads(self.taskbag("cluster", "status", "--json").stdout or "{}").get("nodes", [])
            role = next((node["role"] for node in nodes if node["name"] == self.node), "down")
            if role not in (self.role, "down"):
                self.role = role
                self.say(f"I am {'the' if role == 'leader' else 'a'} {role}")
            time.sleep(0.25)

    def order(self, when: float) -> str:
        """Returns why a majority does not hold the order, or nothing if it does."""
        start, end = f"{when:.3f}", f"{when + LATEST_S:.3f}"
        relay = ["sh", "-ec", RELAY, "order", uuid.uuid4().hex, start, end]
        done = self.taskbag("submit", "--name", "order", "--retries", "5", "--expires", end, "--", *relay)
        if done.returncode != 0:
            return done.stderr
        # The army that has taken that task may fall, and it would take a lease's time to move.
        subprocess.run(relay, env=self._env, cwd="/", capture_output=True)
        return ""

    def leave(self) -> None:
        for child in reversed(self._children):
            child.terminate()
            child.wait()


def listen(army: Army, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def answer(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text.rstrip()}\n".encode())

        def do_GET(self) -> None:
            self.answer(200, army.role)

        def do_POST(self) -> None:
            if self.path != "/attack":
                return self.answer(404, "There is only POST /attack.")
            try:
                body = self.rfile.read(max(0, min(int(self.headers.get("Content-Length", 0)), LONGEST_BODY)))
                when = parse_time(body.decode().strip())
                text = shown(when)
            except (ValueError, OverflowError, OSError):
                return self.answer(400, "The body must be a time, such as +30s, 18:45 or 2030-01-31T18:45:00Z.")
            if when < time.time():
                return self.answer(400, f"{text} has passed.")
            if trouble := army.order(when):
                return self.answer(503, trouble)
            army.say(f"we attack at {text}")
            self.answer(200, f"A majority holds the order to attack at {text}.")

        def log_message(self, *_: object) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--node", type=int, choices=range(3), required=True, help="which army this is")
    parser.add_argument("--camp", type=Path, default=Path("camp"), help="the cluster's directory (default: ./camp)")
    parser.add_argument("--port", type=int, default=10000, help="army 0's; the 11 above it are used too")
    arguments = parser.parse_args()
    army = Army(arguments.node, arguments.camp, arguments.port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, lambda *_: army.say(f"STRIKE at {shown(time.time())}"))
    try:
        server = listen(army, arguments.port + arguments.node)
        army.arrive()  # Before the camp is a cluster, an order would make a bag of one server there, and be accepted.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        army.watch_role()
    except KeyboardInterrupt:
        return 0
    except OSError as error:
        army.say(str(error))
    finally:
        army.leave()
    return 1


if __name__ == "__main__":
    sys.exit(main())
