"""Reading workflows: a real file of 10,429 tasks, and submitting a million tasks in each format."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from .bag import new_server
from .figures import Figure
from .places import SHARED, TASKBAG, scratch
from .process import Argument, Failure, memory_bytes, output_of, seconds_for

MONTAGE = SHARED / "workflows/dax2/montage.dax.gz"
TASKS = 1_000_000
WIDTH = 1_000


def parents(task: int) -> list[int]:
    """Tasks stand in layers. Each writes one file, reads that of the task above it, and waits for its neighbour."""
    return [] if task < WIDTH else [task - WIDTH, (task // WIDTH - 1) * WIDTH + (task + 1) % WIDTH]


def children(task: int) -> list[int]:
    return [] if task >= TASKS - WIDTH else [task + WIDTH, (task // WIDTH + 1) * WIDTH + (task - 1) % WIDTH]


def source(task: int) -> str:
    return f"f{task - WIDTH}" if task >= WIDTH else "seed"


def own_yaml() -> Iterator[str]:
    """A step has one name for each of its files, so here each task's two edges come from two inputs."""
    yield f"params: {{i: 1..{WIDTH}}}\nsteps:\n"
    for layer in range(TASKS // WIDTH):
        inputs = f'["f{layer - 1}-{{i}}", "f{max(layer - 2, 0)}-{{i}}"]' if layer else "seed"
        yield f"  s{layer}:\n    for_each: i\n    inputs: {inputs}\n    outputs: f{layer}-{{i}}\n"
        yield '    run: [cat, "{inputs}", "{outputs}"]\n'


def dax() -> Iterator[str]:
    yield '<adag version="3.6">\n<executable name="cp"><pfn url="file:///bin/cp" site="local"/></executable>\n'
    for task in range(TASKS):
        yield (
            f'<job id="ID{task}" name="cp" runtime="{task % 60}">\n  <argument>{source(task)} f{task}</argument>\n'
            f'  <uses name="{source(task)}" link="input"/>\n  <uses name="f{task}" link="output"/>\n</job>\n'
        )
    for task in range(WIDTH, TASKS):
        above = "".join(f'  <parent ref="ID{parent}"/>\n' for parent in parents(task))
        yield f'<child ref="ID{task}">\n{above}</child>\n'
    yield "</adag>\n"


def pegasus_yaml() -> Iterator[str]:
    yield "pegasus: '5.0'\nname: layers\ntransformationCatalog:\n  transformations:\n  - name: cp\n    sites:\n"
    yield "    - {name: local, pfn: /bin/cp, type: installed}\njobs:\n"
    for task in range(TASKS):
        yield (
            f"- type: job\n  name: cp\n  id: ID{task}\n  arguments: [{source(task)}, f{task}]\n  uses:\n"
            f"  - lfn: {source(task)}\n    type: input\n  - lfn: f{task}\n    type: output\n"
        )
    yield "jobDependencies:\n"
    for task in range(TASKS - WIDTH):
        yield f"- id: ID{task}\n  children:\n" + "".join(f"  - ID{child}\n" for child in children(task))


def wfformat() -> Iterator[str]:
    def ids(tasks: list[int]) -> str:
        return ", ".join(f'"ID{task}"' for task in tasks)

    def records(fields: Callable[[int], str]) -> Iterator[str]:
        return (f"{',' if task else ''}\n{{{fields(task)}}}" for task in range(TASKS))

    yield '{"name": "layers", "schemaVersion": "1.5", "workflow": {"specification": {"tasks": ['
    yield from records(
        lambda task: f'"name": "cp_ID{task}", "id": "ID{task}", "parents": [{ids(parents(task))}], '
        f'"children": [{ids(children(task))}], "inputFiles": ["{source(task)}"], "outputFiles": ["f{task}"]'
    )
    yield '], "files": ['
    yield from records(lambda task: f'"id": "f{task}", "sizeInBytes": {task}')
    yield ']}, "execution": {"makespanInSeconds": 1, "executedAt": "2020-01-01T00:00:00Z", "tasks": ['
    yield from records(lambda task: f'"id": "ID{task}", "runtimeInSeconds": {task % 60}')
    yield "]}}}\n"


def submit(file: Path, options: list[Argument]) -> tuple[float, float, float]:
    """The seconds until the job is durable, and the peak MB of the command and of the server."""
    with new_server() as server:
        (server.directory / "seed").touch()
        peak = server.directory / "peak_kib"
        started = time.perf_counter()
        timed: list[Argument] = ["time", "--format=%M", "--output", peak]
        reply = output_of(server.directory, *timed, TASKBAG, "submit", "--json", *options, file)
        seconds = time.perf_counter() - started
        if (stored := json.loads(reply)["jobs"][0]["total"]) != TASKS:
            raise Failure(f"{TASKS} tasks became {stored}")
        return seconds, int(peak.read_text()) * 1024 / 1e6, memory_bytes(server.pid, "VmHWM") / 1e6


def million(name: str, generate: Callable[[], Iterator[str]], *options: Argument) -> list[Figure]:
    with scratch() as directory:
        (directory / "seed").touch()
        file = directory / "layers"
        with file.open("w") as out:
            out.writelines(generate())
        size_mb = file.stat().st_size / 1e6
        runs = [submit(file, list(options)) for _ in range(3)]
    seconds, command_mb, server_mb = (median(run[column] for run in runs) for column in range(3))
    return [
        Figure(f"Submit {TASKS:,} tasks as {name} ({size_mb:.3g} MB)", seconds, "s", at_most=5),
        Figure("  peak RSS of the command plus that of the server", command_mb + server_mb, "MB", at_most=1000),
    ]


def measure() -> list[Figure]:
    if not MONTAGE.exists():
        raise Failure(f"{MONTAGE} is absent. The public samples belong in {SHARED}.")
    with scratch() as directory:
        seconds = median(seconds_for(directory, TASKBAG, "inspect", MONTAGE) for _ in range(11))
    return [
        Figure("Read montage.dax.gz, 10,429 tasks", seconds, "s", at_most=0.3),
        *million("taskbag YAML", own_yaml),
        *million("DAX", dax),
        *million("Pegasus YAML", pegasus_yaml),
        *million("WfFormat 1.5", wfformat, "--replay", 1),
    ]
