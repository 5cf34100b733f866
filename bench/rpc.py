"""Typed remote calls to an echo server, beside NATS request/reply and, over RabbitMQ, beside a raw client of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from . import bag, rabbitmq
from .figures import Figure
from .nats import nats_setups
from .places import PEER_LOAD, ROOT, TASKBAG, scratch
from .ports import LOOPBACK, free_ports
from .process import Argument, numbers_from, seconds_for
from .rounds import take_turns

ROUNDS = 3
RATE = "calls_per_s"
P50 = "serial_p50_us"
EXAMPLE = "examples/calculator/calculator.cpp"

Run = Callable[[], dict[str, float]]
RunWithWindow = Callable[[int], dict[str, float]]


@dataclass(frozen=True)
class Load:
    """The peer is tried with each of `peer_windows`, and taskbag runs with `options`."""

    calls: int
    peer_windows: Sequence[int]
    options: Sequence[Argument] = ()
    size: int = bag.PAYLOAD_BYTES
    queues: int = 1

    def command(self) -> list[Argument]:
        shape: list[Argument] = ["--calls", self.calls, "--size", self.size, "--queues", self.queues]
        return [TASKBAG, "bench", "rpc", *shape, *self.options, "--json"]


# Each run lasts a second or two.
SMALL = Load(2_500_000, [1_000, 4_000, 16_000])
OVER_RABBITMQ = Load(50_000, [250, 1_000, 4_000])
WITHOUT_TARGET = {
    "1 MB arguments": Load(500, [2, 4, 16], ["--window", 16], size=1_000_000),
    "64 calling threads": Load(200_000, [64], ["--threads", 64]),
    "1,000 queues": Load(500_000, [4_000, 16_000, 64_000], queues=1_000),
}


class Contest:
    """Runs of taskbag and of a peer's set-ups, in turns. For each figure, the best set-up and window count."""

    def __init__(self, ours: Sequence[Run], peers: Mapping[str, RunWithWindow], windows: Sequence[int]) -> None:
        self._peers: dict[str, dict[int, Run]] = {
            peer: {window: partial(run, window) for window in windows} for peer, run in peers.items()
        }
        contenders: list[Run] = [*ours, *(run for runs in self._peers.values() for run in runs.values())]
        self._results: dict[Run, list[dict[str, float]]] = take_turns(contenders, lambda run: run(), ROUNDS)

    def rate(self, name: str, ours: Run, at_least: float | None = None) -> Figure:
        theirs, peer = max(
            (self._median(RATE, run), f"{peer} (window {window:,})")
            for peer, runs in self._peers.items() for window, run in runs.items()
        )
        return Figure(name, self._median(RATE, ours), "/s", peer, theirs, at_least=at_least)

    def latency(self, name: str, ours: Run, at_most: float | None = None) -> Figure:
        """A window means nothing to one call at a time, so all the runs of a set-up are samples of one figure."""
        theirs, peer = min((self._median(P50, *runs.values()), peer) for peer, runs in self._peers.items())
        return Figure(name, self._median(P50, ours), "µs", peer, theirs, at_most=at_most)

    def _median(self, field: str, *runs: Run) -> float:
        return median(result[field] for run in runs for result in self._results[run])


def over_unix_socket(load: Load) -> dict[str, float]:
    with bag.new_server() as server:
        return numbers_from(server.directory, *load.command())


def over_tls(load: Load) -> dict[str, float]:
    [port] = free_ports(1)
    with scratch() as directory, bag.server_in(directory, "--listen", f"{LOOPBACK}:{port}"):
        return numbers_from(directory, *load.command(), "--access", ".taskbag/access.json")


def contest_with_nats(load: Load, *ours: Run) -> Contest:
    peers = {str(nats): partial(nats.call, load.calls, load.size, load.queues) for nats in nats_setups()}
    return Contest(ours, peers, load.peer_windows)


def small_calls() -> list[Figure]:
    local, remote = partial(over_unix_socket, SMALL), partial(over_tls, SMALL)
    contest = contest_with_nats(SMALL, local, remote)
    return [
        contest.rate("Pipelined calls, Unix socket", local, at_least=2),
        contest.rate("  over TCP with TLS", remote),
        contest.latency("One at a time, p50, Unix socket", local, at_most=1),
        contest.latency("  over TCP with TLS", remote),
    ]


def without_target(name: str, load: Load) -> Figure:
    ours = partial(over_unix_socket, load)
    return contest_with_nats(load, ours).rate(name, ours)


def over_rabbitmq(load: Load) -> list[Figure]:
    if not rabbitmq.is_installed():
        print(f"Not measured over RabbitMQ: {rabbitmq.ABSENCE}\n", flush=True)
        return []
    with rabbitmq.new_broker(1) as broker:
        [port] = broker.ports
        setting = f"TASKBAG_BROKER=amqp://guest:guest@{LOOPBACK}:{port}"
        command: list[Argument] = ["env", setting, *load.command(), "--window"]
        ours = [partial(numbers_from, broker.directory, *command, window) for window in load.peer_windows]
        raw = partial(numbers_from, broker.directory, PEER_LOAD, "rpc", "rabbitmq", port, load.calls, load.size)
        contest = Contest(ours, {f"Raw client of {broker}": raw}, load.peer_windows)
    rates = [contest.rate("Pipelined calls over RabbitMQ", run, at_least=0.9) for run in ours]
    return [
        max(rates, key=lambda rate: rate.value),
        contest.latency("  one at a time, p50", ours[0]),
    ]


def compilation() -> Figure:
    command: list[Argument] = [
        "env", "CCACHE_DISABLE=1", "g++", "-std=c++20", "-O2", "-I", ROOT / "include", "-c", ROOT / EXAMPLE,
    ]
    with scratch() as directory:
        seconds = median(seconds_for(directory, *command) for _ in range(3))
    return Figure(f"g++ -O2 on {EXAMPLE}", seconds, "s", at_most=5)


def measure() -> list[Figure]:
    return [
        *small_calls(),
        *(without_target(name, load) for name, load in WITHOUT_TARGET.items()),
        *over_rabbitmq(OVER_RABBITMQ),
        compilation(),
    ]
