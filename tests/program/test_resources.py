import os

import pytest
from harness import await_file, lines_of, until


def most_at_once(bag, expected, *options):
    """Runs six tasks, none of which ends before the expected number have started."""
    work = bag.script("work", f"echo in >> trace; until [ $(grep -c in trace) -ge {expected} ]; do sleep 0.01; done\n"
                              "sleep 0.05; echo out >> trace")
    bag("run", "--range", "1..6", *options, "--", work)
    trace = lines_of(bag / "trace")
    return max(trace[:end].count("in") - trace[:end].count("out") for end in range(len(trace)))


@pytest.mark.parametrize("need", [["--cores", 3], ["--memory", "400M"], ["--resource", "licence"]])
@pytest.mark.parametrize("served", [False, True])
def test_tasks_fill_what_there_is_and_no_more(bag, need, served):
    offer = ["-j", 7, "--provide", "memory=1G", "--provide", "licence=2"]
    if served:
        bag.server()
        bag.worker("w", "--memory", "1G", "--resource", "licence=2", slots=7)
    assert most_at_once(bag, 2, *need, *([] if served else offer)) == 2


def test_j_caps_a_job_on_a_server(bag):
    bag.server()
    bag.worker("w", slots=6)
    assert most_at_once(bag, 3, "-j", 3) == 3


def test_a_task_too_large_for_the_pool_is_explained_lets_others_pass_and_starts_on_a_large_worker(bag):
    bag.server()
    bag.worker("small", slots=4)
    bag("submit", "--name", "large", "--cores", 64, "--", "true")
    for command in ["status"], ["status", "large"], ["why", "large", 1]:
        assert "64 cores, but no worker has more than 4 cores" in bag(*command).stdout
    bag("run", "--range", "1..8", "--", "true")
    bag.worker("big", slots=64)
    bag("wait", "large")
    assert bag.results("large")[0]["worker"] == "big"


@pytest.mark.parametrize("need, words", [
    (["--cores", 64], "needs 64 cores, but this run has only 4 cores"),
    (["--memory", "900T"], "--provide memory=900T"),
    (["--resource", "licence=2"], "--provide licence=2"),
])
def test_with_no_server_a_task_too_large_is_refused(bag, need, words):
    assert words in bag("run", "-j", 4, *need, "--", "true", status=2).stderr
    assert bag.json("status")["jobs"] == []


def test_small_tasks_do_not_starve_a_large_one(bag):
    bag.server()
    bag.worker("w", slots=4)
    bag("submit", "--name", "small", "--range", "1..100000", "--", "sleep", "0.02")
    until(lambda: bag.job("small")["ok"] > 0, "small tasks")
    bag("run", "--cores", 4, "--", "true")
    assert bag.job("small")["waiting"] > 0


def test_small_tasks_fill_the_gap_beside_a_large_one(bag):
    bag.server()
    bag.worker("w", slots=4)
    bag("submit", "--name", "large", "--cores", 3, "--shell", "--", await_file("go"))
    bag("run", "--range", "1..5", "--", "true")
    assert bag.job("large")["running"] == 1


def test_gpus_are_handed_out_by_id_and_never_to_two_tasks_at_once(bag):
    bag.server()
    bag.worker("w", slots=4, env={"CUDA_VISIBLE_DEVICES": "3,5"})
    hold = bag.script("hold", "id=$CUDA_VISIBLE_DEVICES; mkdir gpu$id || exit; echo $id; touch used$id\n"
                              f"{await_file('used3')}; {await_file('used5')}; rmdir gpu$id")
    assert set(bag("run", "--gpus", 1, "--range", "1..8", "--", hold).stdout.split()) == {"3", "5"}
    assert bag("run", "--gpus", 2, "--", "printenv", "CUDA_VISIBLE_DEVICES").stdout == "3,5\n"


def test_a_worker_honours_its_affinity_and_slurm(bag):
    bag.server()
    bag.start("worker", "--name", "pinned", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    bag.start("worker", "--name", "slurm", env={"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "100"})
    until(lambda: len(bag.workers()) == 2, "both workers")
    assert [worker["slots"] for worker in bag.workers().values()] == [1, 1]
    assert bag.workers()["slurm"]["resources"]["memory"] == 100 << 20


def test_on_picks_a_worker(bag):
    bag.server()
    bag.worker("a")
    bag("submit", "--on", "b", "--range", "1..4", "--", "true")
    assert '"b", which is not connected' in bag("why", "true").stdout
    bag.worker("b")
    bag("wait", "true")
    assert {row["worker"] for row in bag.results("true")} == {"b"}


@pytest.mark.parametrize("by_ctrl_c", [False, True])
def test_a_drained_worker_finishes_its_task_and_leaves(bag, by_ctrl_c):
    bag.server()
    worker = bag.worker("w", slots=1)
    bag("submit", "--name", "j", "--range", "1..3", "--shell", "--", await_file("go"))
    until(lambda: bag.job("j")["running"] == 1, "the first task")
    worker.interrupt() if by_ctrl_c else bag("workers", "drain", "w")
    until(lambda: bag.workers()["w"]["state"] == "draining" and "its turn" in bag("why", "j", 2).stdout, "the drain")
    bag.write("go", "")
    assert worker.wait() == (130 if by_ctrl_c else 0)
    assert [row["state"] for row in bag.results("j")] == ["ok", "waiting", "waiting"]


def test_an_idle_worker_leaves_when_asked_to(bag):
    bag.server()
    bag("submit", "--", "true")
    bag("worker", "--idle-timeout", "1s")
    bag("wait", "true")
    assert bag.workers() == {}
