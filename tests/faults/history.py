"""What the clients were told during a run, and the rules that it must keep."""
import json
import threading
import time
from collections import Counter, defaultdict


class History:
    def __init__(self, path):
        self.events = []
        self._file = path.open("w", buffering=1)
        self._lock = threading.Lock()

    def add(self, kind, **facts):
        with self._lock:
            self.events.append({"kind": kind, "time": time.time(), **facts})
            self._file.write(json.dumps(self.events[-1]) + "\n")


def violations(events):
    """Each broken rule, with some of the cases."""
    of = defaultdict(list)
    for event in events:
        of[event["kind"]].append(event)

    def payloads(kind):
        return Counter(payload for event in of[kind] for payload in event["payloads"])

    def repeated(counts):
        return [item for item, count in counts.items() if count > 1]

    taken, found = payloads("taken"), Counter(event["job"] for event in of["job found"])
    results = defaultdict(set)
    for event in of["result"]:
        results[f"{event['job']} {event['row']['task']}"].add(json.dumps(event["row"]))
    starts = Counter(task for event in of["started"] for task in event["tasks"])
    tasks = [f"{job} {task}" for job in found for task in (1, 2, 3)]
    is_complete = bool(of["taken"])  # A run that is cut short has not looked at what the bag holds.
    final_rules = {
        "an acknowledged put was lost": payloads("put acknowledged").keys() - taken.keys(),
        "a put was stored twice": repeated(taken),
        "a task was taken that nobody put": taken.keys() - payloads("put").keys(),
        "an acknowledged job was lost": {event["job"] for event in of["submit acknowledged"]} - found.keys(),
        "a submit made two jobs": repeated(found),
        "a task did not end ok": [task for task in tasks
                                  if {json.loads(row)["state"] for row in results[task]} != {"ok"}],
        "a task on a live worker did not start exactly once": [task for task in {*tasks, *starts} if starts[task] != 1],
    }
    rules = (final_rules if is_complete else {}) | {
        "a task has two results": [task for task, rows in results.items() if len(rows) > 1],
        "a deposed leader acknowledged a write": [event["node"] for event in of["probe"] if event["acknowledged"]],
        "the replicas differ": [event["hashes"] for event in of["digests"]
                                if len(set(event["hashes"])) != 1 or None in event["hashes"]],
        "a server ended by itself": [event["node"] for event in of["crash"]],
        "a worker ended by itself": [event for event in of["worker"] if not event["is_alive"]],
        "the cluster did not recover": [event["why"] for event in of["stuck"]],
    }
    return {rule: sorted(map(str, cases))[:5] for rule, cases in rules.items() if cases}
