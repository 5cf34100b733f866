"""Clients on every host and two workers, which keep going through the faults and note what they are told."""
import itertools
import json
import subprocess
import threading

from nodes import PATIENCE

TASK = 'echo "$TASKBAG_JOB $TASKBAG_TASK" >> starts; sleep 0.4; echo done'


class Load:
    def __init__(self, cluster, history):
        self._cluster = cluster
        self._history = history
        self._over = threading.Event()
        self._threads = [threading.Thread(target=self._put, args=(host,), daemon=True) for host in range(3)]
        self._threads += [threading.Thread(target=self._submit, args=(host,), daemon=True) for host in (None, 1)]
        with (cluster.place / "workers.log").open("ab") as log:
            self._workers = [subprocess.Popen(cluster.command(host, "worker", "--slots", 3), stderr=log)
                             for host in (None, 0)]
        for thread in self._threads:
            thread.start()

    def put(self, host, payloads):
        self._history.add("put", payloads=payloads)
        if self._cluster.run(host, "put", "work", input="\n".join(payloads) + "\n").returncode != 0:
            return False
        self._history.add("put acknowledged", payloads=payloads)
        return True

    def _put(self, host):
        for number in itertools.count():
            self.put(host, [f"{host}-{number}-{line}" for line in range(5)])
            if self._over.wait(0.15):
                return

    def _submit(self, host):
        for number in itertools.count():
            name = f"job-{host}-{number}"
            done = self._cluster.run(host, "submit", "--name", name, "--range", "1..3", "--shell", "--", TASK)
            if done.returncode == 0:
                self._history.add("submit acknowledged", job=name)
                self._cluster.run(host, "wait", name, "--timeout", "20s")
                self._note_results(host, name)
            if self._over.wait(0.3):
                return

    def _note_results(self, host, name):
        for line in self._cluster.run(host, "results", name, "--format", "jsonl").stdout.splitlines():
            if (row := json.loads(line))["state"] not in ("waiting", "running"):
                self._history.add("result", job=name, row=row)

    def stop(self):
        self._over.set()
        for thread in self._threads:
            thread.join(PATIENCE)

    def collect(self):
        """Notes all that the bag holds in the end."""
        run = self._cluster.run
        jobs = json.loads(run(None, "status", "--json").stdout or '{"jobs": []}')["jobs"]
        for job in jobs:
            if job["ended"] is None:
                run(None, "wait", job["id"], "--timeout", "30s")
            self._history.add("job found", job=job["name"])
            self._note_results(None, job["name"])
        taken = run(None, "take", "work", "--count", 100_000_000, "--timeout", "3s").stdout.splitlines()
        self._history.add("taken", payloads=taken)
        starts = self._cluster.place / "starts"
        self._history.add("started", tasks=starts.read_text().splitlines() if starts.exists() else [])
        for worker in self._workers:
            self._history.add("worker", is_alive=worker.poll() is None)
            worker.terminate()
            worker.wait(PATIENCE)
