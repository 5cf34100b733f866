"""How many /bin/true a second each runner starts and reaps on two slots."""

from .figures import Figure
from .places import PARALLEL, TASKBAG, scratch
from .process import seconds_for
from .rounds import medians

TASKS = 10_000
PARALLEL_TASKS = 500  # It is slower, so this too takes seconds.


def taskbag() -> float:
    with scratch() as directory:
        return TASKS / seconds_for(directory, TASKBAG, "run", "-j", 2, "--range", f"1..{TASKS}", "--", "/bin/true")


def make() -> float:
    targets = " ".join(f"t{number}" for number in range(TASKS))
    with scratch() as directory:
        (directory / "Makefile").write_text(f".PHONY: all {targets}\nall: {targets}\n{targets}:\n\t/bin/true\n")
        return TASKS / seconds_for(directory, "make", "-rRs", "-j2")


def parallel_with(*options: str) -> float:
    with scratch() as directory:
        command = ["env", f"HOME={directory}", str(PARALLEL), "--plain", "-j2", "--ungroup", *options, "/bin/true"]
        return PARALLEL_TASKS / seconds_for(directory, *command, ":::", *range(PARALLEL_TASKS))


def parallel() -> float:
    return parallel_with()


def parallel_with_joblog() -> float:
    return parallel_with("--joblog", "joblog")


def measure() -> list[Figure]:
    rates = medians([taskbag, make, parallel, parallel_with_joblog], lambda runner: runner())
    name, ours = f"{TASKS:,} x /bin/true on 2 slots", rates[taskbag]
    return [
        Figure(name, ours, "/s", "make -rRs -j2", rates[make], at_least=0.85),
        Figure(name, ours, "/s", "GNU parallel", rates[parallel], at_least=5),
        Figure(name, ours, "/s", "GNU parallel --joblog", rates[parallel_with_joblog], at_least=5),
    ]
