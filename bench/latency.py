"""The time from a durable submit to its arrival at the worker, one task at a time."""

from statistics import median

from . import bag
from .figures import Figure
from .peers import redis_setups
from .rounds import take_turns

TASKS = 1_000
ROUNDS = 15  # A sync's time drifts by more than the contenders differ.


def measure() -> list[Figure]:
    redises = redis_setups(1)
    runs = take_turns([None, *redises], lambda peer: (peer.load if peer else bag.load)("latency", TASKS), ROUNDS)

    def figure(percentile: str) -> Figure:
        micros = {peer: median(run[f"{percentile}_us"] for run in runs[peer]) for peer in runs}
        redis = min(redises, key=lambda setup: micros[setup])
        return Figure(f"Submit to worker, {percentile}", micros[None], "µs", str(redis), micros[redis], at_most=1)

    return [figure("p50"), figure("p99")]
