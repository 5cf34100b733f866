"""The planner's fronts and its speed, beside those recorded from the Java program of the paper that it follows."""

import json
import resource
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from .figures import Figure
from .places import SHARED, TASKBAG, scratch
from .process import Argument, Failure, output_of, seconds_for

PLANNER = SHARED / "planner"
REFERENCE = PLANNER / "reference.json"
LARGE_ENSEMBLE = [SHARED / "workflows/dax2" / name for name in ("Montage_1000.xml", "Epigenomics_997.xml")] * 5
SLOWER_THAN_ACCELERATED = 8  # Stands in for the Java program where it was too slow to run.

Case = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_of_planning(directory: Path, *arguments: Argument) -> Cost:
    # GNU time reports the peak, because that of our own child would include this interpreter's.
    peak, cpu_before = directory / "peak_kib", cpu_seconds_of_children()
    wall = seconds_for(directory, "time", "--format=%M", "--output", peak, TASKBAG, "plan", *arguments)
    return Cost(wall, cpu_seconds_of_children() - cpu_before, int(peak.read_text()) * 1024 / 1e6)


def plan_and_compare(case: Case, *options: Argument) -> tuple[Cost, dict[str, float]]:
    """Fails unless the checker accepts every plan and there are no more than the quota."""
    with scratch() as directory:
        plans = directory / "plans.json"
        dax: list[Argument] = ["--dax-dir", PLANNER / "dax"]
        cost = cost_of_planning(directory, "--paper", *dax, "--out", plans, *options, *case["arguments"].split())
        reference: list[Argument] = ["--reference", REFERENCE, "--case", case["name"]]
        report = json.loads(output_of(directory, sys.executable, PLANNER / "check_plans.py", plans, *dax, *reference))
    if len(report["plans"]) > case["quota"]:
        raise Failure(f"{case['name']} has {len(report['plans'])} plans, and its quota is {case['quota']}")
    return cost, report["comparison"]


def speed_up(case: Case) -> Figure:
    cost, _ = plan_and_compare(case, "--effort", 0)
    java_s = case["cpu_s"] or SLOWER_THAN_ACCELERATED * case["accelerated_cpu_s"]
    return Figure("  speed-up at effort 0, in CPU time", java_s / cost.cpu_s, "times", at_least=100)


def reference_cases() -> list[Figure]:
    figures, comparisons = [], []
    for case in json.loads(REFERENCE.read_text())["cases"]:
        cost, comparison = plan_and_compare(case)
        comparisons.append(comparison)
        name = f"{case['name']}, {case['tasks']} tasks"
        figures += [
            Figure(f"{name}: 2-D hypervolume", comparison["hypervolume_ratio_2d"], "times", at_least=1.1),
            Figure("  3-D hypervolume", comparison["hypervolume_ratio_3d"], "times", at_least=1.1),
            Figure("  wall time", cost.wall_s, "s", at_most=1),
            Figure("  peak RSS", cost.peak_mb, "MB", at_most=100),
            speed_up(case),
        ]
    over_cases = {key: [comparison[key] for comparison in comparisons] for key in comparisons[0]}
    return [
        *figures,
        Figure("Median 2-D hypervolume", median(over_cases["hypervolume_ratio_2d"]), "times", at_least=1.55),
        Figure("Median 3-D hypervolume", median(over_cases["hypervolume_ratio_3d"]), "times", at_least=1.2),
        Figure("Reference points dominated in 2-D", 100 * mean(over_cases["dominated_share_2d"]), "%", at_least=90),
    ]


def large_ensemble() -> list[Figure]:
    with scratch() as directory:
        cost = cost_of_planning(directory, *LARGE_ENSEMBLE)
    return [
        Figure("Ten workflows of 1,000 tasks: wall time", cost.wall_s, "s", at_most=10),
        Figure("  peak RSS", cost.peak_mb, "MB"),
    ]


def measure() -> list[Figure]:
    for path in (REFERENCE, *LARGE_ENSEMBLE):
        if not path.exists():
            raise Failure(f"{path} is absent. The public samples belong in {SHARED}.")
    return reference_cases() + large_ensemble()
