import shutil
import tempfile
from pathlib import Path

import pytest
from fleets import HELD, await_note, await_starts, labels, the_fleet
from harness import await_file, free_ports, lines_of, until
from slurm import Slurm

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(scope="module")
def daemons():
    with tempfile.TemporaryDirectory(prefix="slurm") as place:  # Its sockets need short paths.
        slurm = Slurm(Path(place))
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.close()


@pytest.fixture
def slurm(daemons, bag):
    bag.env |= daemons.env
    yield daemons
    bag.close()  # Or its server would submit more.
    daemons.clear()


def test_a_sweep_grows_the_fleet_survives_scancel_and_leaves_the_queue_empty(bag, slurm):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--max-workers", 2, "--cores", 1, "--idle-timeout", "1s", "--time-limit", "10m")
    assert slurm.queue() == []
    bag("submit", "--name", "sweep", "--retries", 0, "--range", "1..6", "--", *HELD)
    await_starts(bag, 2)
    first = slurm.queue()
    assert sorted(first) == sorted(labels(bag)) and len(first) == 2

    slurm("scancel", f"--name={first[0]}")
    await_starts(bag, 3)
    slurm("scancel", "--signal=KILL", "--full", f"--name={first[1]}")
    await_starts(bag, 4)
    bag.write("go", "")
    bag("wait", "sweep")
    assert sum(result["attempts"] for result in bag.results("sweep")) == 8
    until(lambda: not slurm.queue() and not labels(bag), "the allocations to go")


def test_pre_emption_and_expiry_cost_no_retry(bag, slurm):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--max-workers", 1, "--time-limit", "10m")
    bag("submit", "--name", "j", "--retries", 0, "--lost-retries", 0, "--", *HELD)
    await_starts(bag, 1)
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=8", "--output=/dev/null", "--wrap=true")
    await_starts(bag, 2)
    (job,) = slurm("squeue", "--noheader", "--format=%i", "--partition=main", "--states=running")
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    until(lambda: len(lines_of(bag / "started")) == 3, "the expiry", patience=120)  # Slurm looks each half minute.
    bag.write("go", "")
    bag("wait", "j")
    assert {"PREEMPTED", "TIMEOUT"} <= set(slurm("squeue", "--noheader", "--format=%T", "--states=all"))


@pytest.mark.parametrize("cores, memory, size", [(2, "10M", "8 40M"), (1, "300M", "3 900M")],
                         ids=["pending", "refused"])
def test_a_size_that_no_node_has_is_cut_down_to_one_that_it_has(bag, slurm, cores, memory, size):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--max-workers", 1, "--cores", 16)
    bag("submit", "--name", "sweep", "--range", "1..8", "--cores", cores, "--memory", memory, "--", *HELD)
    await_starts(bag, 1)
    assert slurm("squeue", "--noheader", "--format=%C %m") == [size] and the_fleet(bag)["failures"] == 0
    bag.write("go", "")
    bag("wait", "sweep")


def test_a_worker_learns_its_time_from_slurm_and_the_fleet_from_it(bag, slurm):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--", "--time=5")
    bag("submit", "--name", "long", "--timeout", "1h", "--", "true")
    await_note(bag, "starts nothing for tasks that need 1h")
    assert "by the timeout, but no worker has more than" in bag("why", "long").stdout
    bag("submit", "--name", "short", "--timeout", "1m", "--", "true")
    bag("wait", "short")
    bag("fleet", "remove", "slurm")
    assert slurm.queue() == [] and not (bag.directory / "worker-logs").exists()
    assert bag.results("long")[0]["attempts"] == 0


def test_a_bad_partition_shows_slurms_message_and_backs_off(bag, slurm):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--", "--partition=nowhere")
    bag("submit", "--name", "sweep", "--", "true")
    until(lambda: the_fleet(bag)["failures"] >= 2, "a second failure")
    for shown in bag("fleet", "list"), bag("why", "sweep"):
        assert "invalid partition specified: nowhere" in shown.stdout


def test_pending_allocations_are_sized_counted_and_cancelled_when_nothing_waits(bag, slurm):
    bag.server("--listen", "127.0.0.1:0")
    bag("fleet", "add", "slurm", "--cores", 4, "--idle-timeout", "1s", "--", "--partition=closed")
    bag("submit", "--name", "sweep", "--range", "1..3", "--cores", 2, "--memory", "100M", "--", "true")
    await_note(bag, "waits for 2 allocations (PartitionDown)")
    assert sorted(slurm("squeue", "--noheader", "--format=%C %m")) == ["2 100M", "4 200M"]
    bag("cancel", "sweep")
    until(lambda: not labels(bag), "the allocations to go")
    assert slurm.queue() == [] and the_fleet(bag)["submitted"] == 2


@pytest.mark.parametrize("script", ['touch held; {wait}; exec {sbatch} "$@"', '{sbatch} "$@"; touch held; {wait}'],
                         ids=["before", "after"])
def test_a_server_killed_around_a_submit_doubles_nothing(bag, slurm, script):
    sbatch = shutil.which("sbatch", path=slurm.env["PATH"])
    bag.script("slow/sbatch", script.format(wait=f"timeout 60 sh -c '{await_file('on')}'", sbatch=sbatch))
    listen = "--listen", f"127.0.0.1:{free_ports(1)[0]}"
    server = bag.server(*listen, env={"PATH": f"{bag / 'slow'}:{bag.env['PATH']}"})
    before = set(slurm.queue("--states=all"))
    bag("fleet", "add", "slurm")
    bag("submit", "--name", "one", "--", "true")
    until((bag / "held").exists, "sbatch")
    server.kill()
    bag.server(*listen)
    assert len(labels(bag)) == 1
    bag.write("on", "")
    bag("wait", "one")
    bag("fleet", "remove", "slurm")
    assert slurm.queue() == [] and len([name for name in slurm.queue("--states=all") if name not in before]) == 1
