"""Every feature through each interface that offers it, at a usual size and at ten times that."""

from collections.abc import Callable
from functools import partial

from ..figures import Figure, aligned
from . import graphs, jobs, queues
from .trial import Case, Cost, Step, new_trial

CASES = queues.CASES | jobs.CASES | graphs.CASES
SCALE = 10
# A step may cost this many times more than its work explains: caches stop fitting, and sorting is not linear.
TOLERANCE = 2.5
NOISE_S = 0.02
HEADINGS = ["Case", "Step", "Through", "Wall s", "Client CPU s", "Server CPU s", "Server's peak MiB", "Growth"]


def costs(case: Case, size: int) -> dict[Step, Cost]:
    with new_trial() as trial:
        case.run(trial, size)
        return trial.costs


def growth(name: str, step: Step, usual: Cost, large: Cost) -> Figure:
    """In CPU time, which other loads on the machine disturb least."""
    ratio = max(large.cpu, NOISE_S) / max(usual.cpu, NOISE_S)
    most = TOLERANCE * (1 if step.is_fixed else SCALE)
    return Figure(f"Growth of {name}: {step.name} ({step.interface})", ratio, "times", at_most=most)


def measure(*names: str) -> list[Figure]:
    """Prints every step, as `usual / large`. The figures are the steps that miss, or else the nearest to it."""
    rows, figures = [HEADINGS], []
    for name in names or CASES:
        case = CASES[name]
        usual, large = costs(case, case.size), costs(case, SCALE * case.size)
        title = f"{name}: {case.size:,} / {SCALE * case.size:,} {case.unit}"
        for step in usual:
            figure = growth(name, step, usual[step], large[step])
            pairs = [f"{one:.{digits}f} / {ten:.{digits}f}"
                     for one, ten, digits in zip(usual[step], large[step], [3, 3, 3, 0])]
            verdict = f"{figure.value:.1f}x of {1 if step.is_fixed else SCALE}x{' MISSED' if figure.missed else ''}"
            rows.append([title, step.name, step.interface, *pairs, verdict])
            figures.append(figure)
            title = ""
    print(aligned(rows), end="\n\n", flush=True)
    nearest = max(figures, key=lambda figure: figure.value / (figure.at_most or 1))
    return [figure for figure in figures if figure.missed] or [nearest]


SINGLE_CASES: dict[str, Callable[[], list[Figure]]] = {f"wide:{name}": partial(measure, name) for name in CASES}
