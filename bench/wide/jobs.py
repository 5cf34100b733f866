"""Sweeps, many jobs, and a long history."""

import json

from ..places import TASKBAG
from ..sweep import write_table
from .trial import HTTP, Case, Trial

JOB = "/v1/jobs/job"
FEW = 200


def look_at(trial: Trial, last_task: str) -> None:
    trial.cli("status", "status", "job", fixed=True)
    trial.cli("why", "why", "job")
    trial.cli("why, of a task", "why", "job", last_task)
    trial.http("overview", "GET", f"{JOB}/overview")


def read_ended(trial: Trial) -> None:
    trial.cli("results", "results", "job")
    trial.cli("log", "log", "job")
    trial.cli("export", "export", "job")


def submit_over_http(trial: Trial, **fields: object) -> int:
    return int(trial.json("POST", "/v1/jobs", {"directory": str(trial.directory), "command": ["true"]} | fields)["id"])


def sweep(trial: Trial, rows: int) -> None:
    submit = ["submit", "--name", "job", "--csv", str(write_table(trial.directory, rows))]
    trial.cli("submit", *submit, "--", "echo", "{sample}")
    with trial.step("submit a range", HTTP):
        submit_over_http(trial, name="other", range=f"1..{rows}", command=["echo", "{}"])
    look_at(trial, str(rows))
    trial.restart()
    trial.cli("cancel", "cancel", "job")
    trial.http("cancel", "POST", "/v1/jobs/other/cancel")
    trial.archive()
    with trial.step("20 pages of two archived jobs, in turns", HTTP):
        for job in ["job", "other"] * 10:
            trial.request("GET", f"/v1/jobs/{job}/tasks")
    read_ended(trial)
    trial.cli("results as JSON", "results", "job", "--format", "jsonl")
    trial.back_up_and_restore()
    trial.cli("submit --resume", *submit, "--resume", "--", "echo", "{sample}")
    trial.cli("retry", "retry", "--detach", "other")
    trial.cli("forget", "forget", "1")


def wide_table(trial: Trial, columns: int) -> None:
    rows = [{f"a_rather_long_name_{column}": f'say "{row}, {column}"' for column in range(columns)}
            for row in range(500)]
    quoted = (",".join('"' + cell.replace('"', '""') + '"' for cell in row.values()) + "\r\n" for row in rows)
    table = trial.file("wide.csv", [",".join(rows[0]) + "\r\n", *quoted])
    command = ["true", *(f"{{{name}}}" for name in rows[0])]
    trial.cli("submit", "submit", "--name", "job", "--csv", table, "--", *command)
    trial.run("run", "wait", "job")
    read_ended(trial)
    trial.pages("tasks", f"{JOB}/tasks?limit=10000", "from")
    body = json.dumps({"directory": "/", "command": command, "rows": rows[:200]})
    trial.http("submit", "POST", "/v1/jobs", body)


def commands(trial: Trial, tasks: int) -> None:
    run = ["run", "--name", "job", "--range", f"1..{tasks}"]
    trial.run("run --keep-order", *run, "--keep-order", "--", "echo", "{}")
    read_ended(trial)
    trial.cli("export a timeline", "export", "job", "--format", "perfetto")
    trial.pages("tasks", f"{JOB}/tasks?limit=10000", "from")
    trial.http("a task's log", "GET", f"{JOB}/tasks/{tasks}/log", fixed=True)
    trial.run("run --resume", *run, "--resume", "--", "echo", "{}")


def added(trial: Trial, tasks: int) -> None:
    trial.run("add", "run", "--name", "job", "--", TASKBAG, "add", "--range", f"1..{tasks}", "--", "true", "{}")
    look_at(trial, f"1/{tasks}")
    steps = f"steps: {{adder: {{for_each: i, run: ['{TASKBAG}', add, --, 'true'], runtime: 1s}}, "
    steps += "last: {after: adder, run: 'true', runtime: 1s}}"
    trial.run("a third add one each", "run", trial.file("adders.yaml", [f"params: {{i: 1..{tasks // 3}}}\n", steps]))


def failures(trial: Trial, tasks: int) -> None:
    submit_over_http(trial, name="job", retries=1, range=f"1..{tasks}", command=["test", "-e", "ok", "-a", "{}"])
    with trial.step("fail twice", HTTP), trial.worker():
        trial.request("GET", f"{JOB}?wait=5m")
    look_at(trial, str(tasks))
    trial.cli("results --state", "results", "job", "--state", "failed")
    trial.file("ok", [])
    with trial.step("retry", HTTP), trial.worker():
        trial.request("POST", f"{JOB}/retry")
        trial.request("GET", f"{JOB}?wait=5m")


def output(trial: Trial, megabytes: int) -> None:
    trial.run("run", "run", "--name", "job", "--", "head", "-c", f"{megabytes}MB", "/dev/zero")
    trial.cli("log", "log", "job")
    trial.http("log", "GET", f"{JOB}/tasks/1/log")
    trial.back_up_and_restore()
    trial.http("forget", "DELETE", JOB)


def http_tasks(trial: Trial, calls: int) -> None:
    trial.run("run --url", "run", "--range", f"1..{calls}", "--url", f"{trial.url}/healthz", "--header", "Row: {}")
    with trial.worker():
        trial.library("fetch", calls, f"{trial.url}/healthz")


def small_jobs(trial: Trial, jobs: int) -> None:
    with trial.step("submit", HTTP):
        ids = [submit_over_http(trial, name=f"job-{job}", weight=1 + job % 7) for job in range(jobs)]
    trial.cli("status", "status", fixed=True)
    trial.cli("status --all", "status", "--all")
    trial.restart()
    trial.run("run them", "wait", *ids)


def distinct_needs(trial: Trial, jobs: int) -> None:
    with trial.step("submit", HTTP):
        for job in range(jobs):
            submit_over_http(trial, name="job", priority=job, memory=f"{job + 1}M", resources={f"licence{job}": 1})
    trial.run(f"run {FEW} others", "run", "--range", f"1..{FEW}", "--", "true", "{}", fixed=True)
    with trial.worker():
        trial.cli("status --all", "status", "--all")
        trial.cli("why", "why", "job", fixed=True)
    trial.cli("cancel", "cancel", *range(1, jobs + 1))
    with trial.step("submit with distinct memory", HTTP):
        ids = [submit_over_http(trial, memory=f"{50_000 + job}K") for job in range(jobs)]
    trial.run("run those", "wait", *ids)


def history(trial: Trial, jobs: int) -> None:
    with trial.step("submit and cancel", HTTP):
        for job in range(jobs):
            trial.request("POST", f"/v1/jobs/{submit_over_http(trial, name=f'job-{job}')}/cancel")
    trial.archive()
    trial.restart()
    trial.cli("status", "status", fixed=True)
    for command in ["status", "why", "results", "log"]:
        trial.cli(f"{command} of the oldest", command, "job-0", fixed=True)
    trial.cli("status --all", "status", "--all")
    trial.pages("list", "/v1/jobs?limit=1000", "before")
    trial.http("metrics", "GET", "/metrics")
    trial.run("run a workflow", "run", trial.file("one.yaml", ["steps: {one: {run: echo > out, outputs: out}}"]))
    trial.back_up_and_restore()
    trial.cli("forget all", "forget", *range(1, jobs + 1))


CASES = {
    "sweep": Case(sweep, 100_000, "rows"),
    "table": Case(wide_table, 100, "columns"),
    "commands": Case(commands, 1_000, "tasks"),
    "added": Case(added, 300, "tasks"),
    "failures": Case(failures, 200, "tasks"),
    "output": Case(output, 20, "MB"),
    "http-tasks": Case(http_tasks, 10, "calls"),
    "jobs": Case(small_jobs, 400, "jobs"),
    "needs": Case(distinct_needs, 300, "jobs"),
    "history": Case(history, 1_000, "jobs"),
}
