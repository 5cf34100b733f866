"""Repeats measurements in turns, so that a machine whose speed drifts treats all contenders alike."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeVar

Contender = TypeVar("Contender")
Result = TypeVar("Result")


def take_turns(
    contenders: Sequence[Contender], measure: Callable[[Contender], Result], rounds: int = 3
) -> dict[Contender, list[Result]]:
    results: dict[Contender, list[Result]] = {contender: [] for contender in contenders}
    for _ in range(rounds):
        for contender in contenders:
            results[contender].append(measure(contender))
    return results


def medians(
    contenders: Sequence[Contender], measure: Callable[[Contender], float], rounds: int = 3
) -> dict[Contender, float]:
    return {contender: median(values) for contender, values in take_turns(contenders, measure, rounds).items()}
