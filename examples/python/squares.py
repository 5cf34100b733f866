#!/usr/bin/env python3
"""Produces and works over HTTP, with the standard library alone.

    taskbag server --http 127.0.0.1:8080 &
    export TASKBAG_URL=http://127.0.0.1:8080
    export TASKBAG_TOKEN=$(taskbag token create --scope put:squares --scope take:squares)
    squares.py work &
    squares.py 3 4 5
"""
import json
import os
import sys
import time
import uuid
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

QUEUE = os.environ.get("TASKBAG_URL", "http://127.0.0.1:8080") + "/v1/queues/squares"
ATTEMPTS = 30


def call(method: str, path: str, body: str = "") -> Any:
    """Tries again while the gateway is away or busy. The key makes a put or a finish take effect once."""
    headers = {"Authorization": f"Bearer {os.environ.get('TASKBAG_TOKEN')}", "Idempotency-Key": str(uuid.uuid4())}
    for _ in range(ATTEMPTS):
        try:
            with urlopen(Request(QUEUE + path, body.encode(), headers, method=method), timeout=60) as response:
                return json.loads(response.read() or "null")
        except HTTPError as error:
            if error.code not in (429, 503):
                raise
            time.sleep(int(error.headers.get("Retry-After", 1)))
        except (OSError, HTTPException):
            time.sleep(1)
    sys.exit(f"{QUEUE} is away or busy.")


def produce(numbers: list[str]) -> None:
    ids = [call("POST", "/tasks?retries=1", number)["id"] for number in numbers]
    for number, task_id in zip(numbers, ids):
        while (task := call("GET", f"/tasks/{task_id}?wait=30s"))["stage"] in ("ready", "delayed", "running"):
            pass
        print(f"{number}: {task.get('answer') or task.get('error') or task['stage']}")


def work() -> None:
    while True:
        for task in (call("POST", "/leases?wait=30s&lease=1m") or {"tasks": []})["tasks"]:
            try:
                verdict, body = "finish", str(int(task["payload"]) ** 2)
            except (TypeError, ValueError):
                verdict, body = "fail", "not a whole number"
            try:
                call("POST", f"/leases/{task['lease']}/{verdict}", body)
            except HTTPError as error:
                if error.code != 410:  # The lease ran out, so the task is someone else's now.
                    raise


if __name__ == "__main__":
    try:
        work() if sys.argv[1:] == ["work"] else produce(sys.argv[1:])
    except HTTPError as refusal:
        sys.exit(f"{refusal.code}: {refusal.read().decode().strip()}")
