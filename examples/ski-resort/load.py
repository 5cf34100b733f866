#!/usr/bin/env python3
"""Posts distinct random lift rides with the token in $TASKBAG_TOKEN, and prints each that got 201 as a line of JSON."""
import argparse
import json
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

MINUTES, LIFTS = 360, 40


def post(connection: HTTPConnection, path: str, body: bytes, token: str) -> str:
    """HAProxy may pass a broken connection on to its client, which is then meant to send the request again."""
    for _ in range(3):
        try:
            connection.request("POST", path, body, {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            response.read()
            return str(response.status)
        except (OSError, HTTPException):
            connection.close()
    return "no reply"


def post_rides(address: str, token: str, numbers: list[int]) -> Counter[str]:
    """Each number stands for a skier, a minute and a lift."""
    statuses: Counter[str] = Counter()
    connection = HTTPConnection(address, timeout=60)
    for number in numbers:
        place = {"resort": 1, "season": 2026, "day": 1, "skier": 1 + number // (MINUTES * LIFTS)}
        body = {"time": 1 + number // LIFTS % MINUTES, "lift": 1 + number % LIFTS}
        path = "/skiers/{resort}/seasons/{season}/days/{day}/skiers/{skier}".format(**place)
        status = post(connection, path, json.dumps(body).encode(), token)
        statuses[status] += 1
        if status == "201":
            os.write(1, (json.dumps(place | body) + "\n").encode())
    return statuses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("--rides", type=int, default=20_000)
    parser.add_argument("--skiers", type=int, default=1000)
    parser.add_argument("--connections", type=int, default=32)
    options = parser.parse_args()
    token = os.environ.get("TASKBAG_TOKEN")
    if not token:
        parser.error("set TASKBAG_TOKEN to the output of: taskbag token create --scope put:rides")
    numbers = random.sample(range(options.skiers * MINUTES * LIFTS), options.rides)
    start = time.monotonic()
    with ThreadPoolExecutor(options.connections) as pool:
        parts = [pool.submit(post_rides, options.address, token, numbers[i::options.connections])
                 for i in range(options.connections)]
    statuses: Counter[str] = sum((part.result() for part in parts), Counter())
    print(f"{dict(statuses)} in {time.monotonic() - start:.1f}s", file=sys.stderr)
    return 0 if statuses["201"] == options.rides else 1


if __name__ == "__main__":
    sys.exit(main())
