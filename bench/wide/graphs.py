"""Workflows that are deep or wide, in files as people and their tools write them."""

import json
from collections.abc import Iterator
from pathlib import Path

from .jobs import look_at, read_ended
from .trial import Case, Trial

LONG = "align_the_reads_of_one_sample_to_the_reference_genome_and_sort_them_by_position"


def chain(steps: int) -> Iterator[str]:
    yield "x-usual: &usual\n  retries: 2\n  runtime: 1m\n  env: {LANG: C}\n  run: [touch, '{outputs}']\nsteps:\n"
    for step in range(steps):
        yield f"  {LONG}_{step}:  # Step {step}\n    <<: *usual\n    outputs:\n      - out/{step}\n"
        yield f"    inputs: out/{step - 1}\n" if step else ""


def fan(width: int) -> Iterator[str]:
    yield f"params: {{i: 1..{width}}}\nsteps:\n  split: {{run: [touch, all], outputs: all}}\n"
    yield "  map: {for_each: i, inputs: all, outputs: 'out/{i}', run: [touch, '{outputs}']}\n"
    yield "  join: {inputs: 'out/{i}', outputs: sum, run: [touch, sum]}\n"


def own_needs(steps: int) -> Iterator[str]:
    """As in a file that was written from measurements."""
    yield "steps:\n"
    for step in range(steps):
        yield f"  s{step}: {{run: ['true'], memory: {50_000 + step}K, timeout: {600 + step}s, runtime: {step + 1}ms}}\n"


def indented_json(tasks: int) -> Iterator[str]:
    """WfFormat, with children before their parents, sorted keys, and names that need escapes."""
    def name(task: int) -> str:
        return f"{LONG}_é_{task}"

    listed = [{"name": name(task), "id": name(task), "parents": [name(task // 2)] if task > 1 else [],
               "children": [name(child) for child in (2 * task, 2 * task + 1) if child <= tasks]}
              for task in range(tasks, 0, -1)]
    runs = [{"id": task["id"], "runtimeInSeconds": 1.5} for task in listed]
    execution = {"makespanInSeconds": 1, "executedAt": "2020-01-01T00:00:00Z", "tasks": runs}
    workflow = {"specification": {"tasks": listed, "files": []}, "execution": execution}
    yield json.dumps({"name": "tree", "schemaVersion": "1.5", "workflow": workflow}, indent=4, sort_keys=True)


def without_running(trial: Trial, file: Path, last_task: str, *options: str) -> None:
    trial.cli("inspect", "inspect", file)
    trial.cli("inspect --dot", "inspect", file, "--dot")
    trial.cli("submit", "submit", "--name", "job", *options, file)
    look_at(trial, last_task)
    trial.restart()
    trial.cli("cancel", "cancel", "job")
    read_ended(trial)
    trial.cli("submit again", "submit", "--name", "job", *options, file)


def deep(trial: Trial, steps: int) -> None:
    without_running(trial, trial.file("chain.yaml", chain(steps)), f"{LONG}_{steps - 1}")
    body = {f"s{step}": {"run": "true", "after": [f"s{step - 1}"] if step else []} for step in range(steps)}
    trial.http("submit", "POST", "/v1/jobs", json.dumps({"directory": "/", "steps": body}, indent=2))


def wide(trial: Trial, width: int) -> None:
    without_running(trial, trial.file("fan.yaml", fan(width)), "join")


def tree(trial: Trial, tasks: int) -> None:
    without_running(trial, trial.file("tree.json", indented_json(tasks)), f"{LONG}_é_{tasks}", "--replay", "1")


def policies(trial: Trial, steps: int) -> None:
    file = trial.file("needs.yaml", own_needs(steps))
    trial.cli("submit", "submit", "--name", "job", file)
    look_at(trial, f"s{steps - 1}")
    trial.run("run", "wait", "job")
    read_ended(trial)


def reruns(trial: Trial, steps: int) -> None:
    for name, shape in [("chain", chain), ("fan", fan)]:
        (trial.directory / name).mkdir()
        file = trial.file(f"{name}/{name}.yaml", shape(steps))
        trial.run(f"run a {name}", "run", file)
        trial.run(f"run the {name} again", "run", file)
    trial.cli("plan the fan, from its runtimes", "plan", file, "--effort", "0.1")


CASES = {
    "deep": Case(deep, 10_000, "steps"),
    "wide": Case(wide, 30_000, "steps"),
    "tree": Case(tree, 5_000, "steps"),
    "policies": Case(policies, 400, "distinct needs"),
    "reruns": Case(reruns, 200, "steps"),
}
