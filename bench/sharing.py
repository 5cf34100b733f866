"""How evenly each way of sharing slows down an ensemble of workflows, and what a decision costs."""

import json
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean, mean
from typing import TypedDict

from .figures import Figure
from .places import SHARED, SHARING_LOAD, TASKBAG, scratch
from .process import Failure, numbers_from, output_of
from .rounds import medians

ENSEMBLES = 25
SAMPLES = SHARED / "workflows"
# The ensemble for real workers. Its replay lasts some seconds.
REPLAYED = ["dax2/Montage_1000.xml", "dax2/Inspiral_100.xml", "dax2/Montage_25.xml", "dax2/CyberShake_30.xml",
            "wfformat/1000genome-1.5.json", "wfformat/blast-1.5.json", "wfformat/montage-1.5.json",
            "wfformat/epigenomics-1.5.json"]
SCALE = 0.002


class Outcome(TypedDict):
    makespan: float
    slowdowns: list[float]


def unfairness(outcome: Outcome) -> float:
    """With a floor, since a geometric mean cannot take the zero of an ensemble whose workflows never meet."""
    return max(sum(abs(slowdown - mean(outcome["slowdowns"])) for slowdown in outcome["slowdowns"]), 0.01)


def figures_of(name: str, cases: list[dict[str, Outcome]], has_targets: bool) -> list[Figure]:
    def beside(what: str, unit: str, measure: Callable[[Outcome], float], peer: str, at_most: float) -> Figure:
        peers = ["equal", "fifo"] if peer == "the better" else [peer]
        ours = geometric_mean(measure(case["fair"]) for case in cases)
        theirs = geometric_mean(min(measure(case[other]) for other in peers) for case in cases)
        return Figure(f"{name}: {what}", ours, unit, peer, theirs, at_most=at_most if has_targets else None)

    return [
        beside("unfairness", "", unfairness, "equal", 0.5),
        beside("unfairness", "", unfairness, "fifo", 0.1),
        *(beside("mean slowdown", "", lambda outcome: mean(outcome["slowdowns"]), peer, 1)
          for peer in ("equal", "fifo")),
        beside("makespan", "s", lambda outcome: outcome["makespan"], "the better", 1.1),
    ]


def timed_workflows() -> list[Path]:
    """The samples that are valid and have runtimes."""
    facts = json.loads((SAMPLES / "expected.json").read_text())
    return [SAMPLES / name for name, fact in facts.items() if isinstance(fact, dict) and fact.get("critical_path_s")]


def simulate() -> list[Figure]:
    with scratch() as directory:
        lines = output_of(directory, SHARING_LOAD, "ensembles", ENSEMBLES, *timed_workflows()).splitlines()
    return figures_of(f"{len(lines)} runs in virtual time", [json.loads(line) for line in lines], True)


def replay(share: str, names: list[str]) -> list[float]:
    with scratch() as directory:
        command = ["run", "--json", "-j", "8", "--share", share, "--replay", str(SCALE)]
        jobs = json.loads(output_of(directory, TASKBAG, *command, *(SAMPLES / name for name in names)))["jobs"]
    return [job["ended"] - job["submitted"] for job in sorted(jobs, key=itemgetter("id"))]


def confirm() -> list[Figure]:
    alone = [replay("fair", [name])[0] for name in REPLAYED]
    case: dict[str, Outcome] = {}
    for share in "fair", "equal", "fifo":
        seconds = replay(share, REPLAYED)
        case[share] = {"makespan": max(seconds), "slowdowns": [shared / own for shared, own in zip(seconds, alone)]}
    return figures_of("One real replay", [case], False)


def decisions() -> Figure:
    with scratch() as directory:
        micros = medians([10, 10_000], lambda jobs: numbers_from(directory, SHARING_LOAD, "decisions", jobs)["micros"])
    return Figure("A decision among 10,000 jobs", micros[10_000], "µs", "Among 10", micros[10], at_most=3)


def measure() -> list[Figure]:
    if not SAMPLES.exists():
        raise Failure(f"{SAMPLES} is absent. The public samples belong in {SHARED}.")
    return [*simulate(), *confirm(), decisions()]
