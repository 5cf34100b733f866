"""How long the smallest commands take, each in a new directory."""

from .figures import Figure
from .places import TASKBAG, scratch
from .process import seconds_for
from .rounds import medians

MOST_MILLISECONDS = {"run -- true": 50, "--version": 10}


def milliseconds(arguments: str) -> float:
    with scratch() as directory:
        return 1000 * seconds_for(directory, TASKBAG, *arguments.split())


def measure() -> list[Figure]:
    times = medians(list(MOST_MILLISECONDS), milliseconds, rounds=21)
    return [Figure(f"taskbag {command}", times[command], "ms", at_most=most)
            for command, most in MOST_MILLISECONDS.items()]
