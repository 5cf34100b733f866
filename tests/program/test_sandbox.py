"""Workers that share no files with their jobs: worker --sandbox."""
import json
import os
import shutil
import signal
import threading
from contextlib import closing

import pytest
from harness import ROOT, await_file, lines_of, until
from islands import Islands, Wire

MARK = b"<contents>"
BULK = MARK * 300_000  # A dozen blocks.


def sandboxed(bag, name="w", *args, **options):
    return bag.worker(name, "--sandbox", bag.cwd.parent / name, *args, **options)


def flow(bag, **steps):
    bag.write("flow.yaml", json.dumps({"steps": steps}))


def run(bag, *args, status=0):
    bag("run", "--name", "flow", "flow.yaml", *args, status=status)
    return {result["task"]: result for result in bag.results("flow")}


def failure(bag, **step):
    flow(bag, only=step)
    return bag("run", "flow.yaml", status=1).stderr


def files_in(directory):
    return {str(path.relative_to(directory)): (path.read_bytes(), os.access(path, os.X_OK))
            for path in directory.rglob("*") if path.is_file() and ".taskbag/" not in str(path)}


def cached(bag, name="w"):
    return sorted((bag.cwd.parent / name / "taskbag-cache").iterdir())


def times(count, change):
    """Changes the first `count` frames that hold a file's contents."""
    left = [count]

    def on_frame(frame):
        if MARK not in frame or left[0] == 0:
            return frame
        left[0] -= 1
        return change(frame)
    return on_frame


@pytest.fixture
def served(bag):
    bag.server()
    sandboxed(bag)
    return bag


@pytest.fixture
def wire(bag):
    """A worker behind a wire, and a step that copies a file."""
    with closing(Wire(bag)) as wire:
        wire.server = bag.server()
        sandboxed(bag, "w", "--dir", wire.directory)
        bag.write("public.in", BULK)
        flow(bag, copy={"inputs": "public.in", "outputs": "public.out", "run": "cat public.in > public.out"})
        yield wire


@pytest.mark.parametrize("kill", [False, True])
def test_a_workflow_gives_the_same_outputs_on_hosts_that_cannot_see_its_directory(bag, kill):
    outside = bag.cwd.parent
    shutil.copytree(ROOT / "examples/word-count/texts", bag / "texts")
    bag.script("bin/tool", "mkdir -p made/empty; cat texts/* > made/all; echo 'wc -c' > made/run; chmod +x made/run")
    pause = f"touch {outside}/using; {await_file(outside / 'go')}"
    flow(bag, make={"inputs": "texts", "outputs": "made", "run": "bin/tool"},
         use={"inputs": "made", "outputs": "out/size",
              "run": f"{pause}; ls made/empty; made/run < made/all > out/size"},
         last={"inputs": ["out/size", "made"], "outputs": "out/last", "run": "sort out/size made/all > out/last"})
    shutil.copytree(bag.cwd, outside / "local")
    islands = Islands(bag)
    first = islands.worker("first")
    job = bag.start("run", "--name", "flow", "flow.yaml")
    until((outside / "using").exists)
    islands.worker("second")
    if kill:
        first.kill()
    (outside / "go").touch()
    assert job.wait() == 0
    assert [(result["worker"], result["attempts"]) for result in bag.results("flow")][:2] == [
        ("first", 1), ("second", 2) if kill else ("first", 1)]
    bag("run", "flow.yaml", cwd=outside / "local")
    assert files_in(bag.cwd) == files_in(outside / "local")
    assert not list((outside / "second/taskbag-tasks").iterdir())


def test_reruns_agree_between_sandboxed_and_local_runs(bag):
    bag.server()
    worker = sandboxed(bag)
    bag.write("in", "1")
    bag.write("copy.sh", "cp in mid")
    flow(bag, one={"inputs": "in", "outputs": "mid", "run": "sh copy.sh"},
         two={"inputs": "mid", "outputs": "dir", "run": "mkdir -p dir; cp mid dir"},
         three={"inputs": "dir", "outputs": "end", "run": "cat dir/* > end"})
    run(bag)
    assert (bag / "end").read_text() == "1"
    worker.stop()
    worker = bag.worker("local")
    assert "0 steps to run" in bag("run", "flow.yaml").stderr
    bag.write("copy.sh", "cat in in > mid")
    assert "input changed: copy.sh" in bag("run", "flow.yaml").stderr
    worker.stop()
    sandboxed(bag, "again")
    assert "0 steps to run" in bag("run", "flow.yaml").stderr
    bag.write("in", "2")
    assert "input changed: in" in bag("run", "flow.yaml").stderr
    assert (bag / "end").read_text() == "22"


def test_a_failed_task_leaves_no_output_and_keeps_the_old_one(served):
    served.write("old", "from before")
    assert "exit status 3" in failure(served, outputs=["old", "sub/new"], run="echo x > old; echo x > sub/new; exit 3")
    assert "missing output: sub/new" in failure(served, outputs=["old", "sub/new"], run="echo x > old")
    assert sorted(os.listdir(served.cwd)) == [".taskbag", "flow.yaml", "old"]
    assert (served / "old").read_text() == "from before"


def test_outputs_with_too_many_names_fail_and_do_not_land(served):
    deep = "/".join(["big"] + ["x" * 250] * 12)
    script = f"mkdir -p {deep} && cd {deep} && seq 3600 | xargs mkdir"
    assert "Pack them into an archive" in failure(served, outputs="big", run=script)
    assert not (served / "big").exists()


def test_an_attempt_that_has_lost_its_lease_writes_nothing(bag):
    with closing(Wire(bag)) as wire:
        bag.server()
        sandboxed(bag, "w", "--dir", wire.directory)
        arrived, go = threading.Event(), threading.Event()
        wire.up = times(1, lambda frame: (arrived.set(), go.wait(), frame)[2])
        flow(bag, only={"outputs": "out", "run": f"echo '{MARK.decode()}' > out"})
        job = bag.start("run", "--name", "flow", "flow.yaml")
        until(arrived.is_set)
        bag("cancel", "flow")
        go.set()
        assert job.wait() == 1
        until(lambda: not list((bag.cwd.parent / "w/taskbag-tasks").iterdir()))
        until(lambda: sorted(os.listdir(bag.cwd)) == [".taskbag", "flow.yaml"])


def losing_flow(bag, loss):
    """Its middle step reaches past its sandbox, to lose the file that the last ones need."""
    count = bag.cwd.parent / "count"
    flow(bag, make={"outputs": "mid", "run": f"echo ran >> {count}; echo right > mid"},
         lose={"after": "make", "run": loss},
         **{f"use{n}": {"after": "lose", "inputs": "mid", "outputs": f"end{n}", "run": f"cp mid end{n}"}
            for n in range(6)})
    return count


@pytest.mark.parametrize("loss", ["rm", "echo wrong >"])
def test_a_lost_intermediate_file_is_made_again_within_the_job(served, loss):
    count = losing_flow(served, f"{loss} {served / 'mid'}")
    results = run(served)
    assert len(lines_of(count)) == 2
    assert [(results[f"use{n}"]["attempts"], lines_of(served / f"end{n}")) for n in range(6)] == [(1, ["right"])] * 6


def test_a_new_leader_has_a_file_that_it_lacks_made_again(bag, cluster):
    cluster.init().start()
    sandboxed(bag)
    outside = bag.cwd.parent
    count = losing_flow(bag, f"touch {outside}/waiting; {await_file(outside / 'go')}")
    job = bag.start("run", "flow.yaml")
    until((outside / "waiting").exists)
    cluster.kill(cluster.leader(), with_etcd=True)
    (bag / "mid").unlink()
    (outside / "go").touch()
    assert job.wait() == 0, job.stderr
    assert len(lines_of(count)) == 2 and lines_of(bag / "end5") == ["right"]
    assert "the bag's own directory" in failure(bag, inputs=".taskbag/access.json", run="true")


def test_a_producer_that_fails_the_second_time_blocks_those_that_need_it(served):
    once = served.cwd.parent / "once"
    flow(served, make={"outputs": "mid", "run": f"mkdir {once} && echo > mid"},
         lose={"after": "make", "run": f"rm {served / 'mid'}"},
         **{f"use{n}": {"after": "lose", "inputs": "mid", "run": "cat mid"} for n in range(4)})
    assert [result["state"] for result in run(served, status=1).values()] == ["failed", "ok"] + ["blocked"] * 4


def test_a_file_that_is_lost_each_time_fails_by_name(bag, wire):
    count = bag.cwd.parent / "count"
    flow(bag, make={"outputs": "mid", "run": f"echo ran >> {count}; echo > mid"}, use={"inputs": "mid", "run": "true"})
    wire.down = lambda frame: ((bag / "mid").unlink(missing_ok=True), frame)[1]
    assert "missing input: mid" in bag("run", "flow.yaml", status=1).stderr
    assert len(lines_of(count)) == 4


def test_a_lost_original_input_fails_by_name(served):
    served.write("original", "x")
    flow(served, lose={"run": f"rm {served / 'original'}"}, use={"after": "lose", "inputs": "original", "run": "true"})
    assert "missing input: original" in served("run", "flow.yaml", status=1).stderr


def test_a_directory_that_the_server_cannot_see_is_named(served):
    served.write("gone/flow.yaml", json.dumps({"steps": {"lose": {"run": f"rm -r {served / 'gone'}"},
                                                         "next": {"after": "lose", "run": "true"}}}))
    done = served("run", "gone/flow.yaml", status=1)
    assert f"cannot see the job's directory, {served / 'gone'}. Submit" in done.stderr


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("fault", [lambda frame: frame.replace(MARK, MARK.upper(), 1), lambda frame: None],
                         ids=["damage", "break"])
def test_a_transfer_that_is_damaged_or_broken_costs_no_retry(bag, wire, direction, fault):
    setattr(wire, direction, times(2, fault))
    assert run(bag)["copy"]["attempts"] == 1
    assert (bag / "public.out").read_bytes() == BULK


@pytest.mark.parametrize("direction, name", [("up", "public.out"), ("down", "public.in")])
def test_a_file_that_always_arrives_damaged_fails_by_name(bag, wire, direction, name):
    setattr(wire, direction, lambda frame: frame.replace(MARK, MARK.upper(), 1))
    assert f"{name} arrived damaged" in bag("run", "flow.yaml", status=1).stderr
    assert sorted(os.listdir(bag.cwd)) == [".taskbag", "flow.yaml", "public.in"]


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_transfer_outlasts_its_server(bag, wire, direction):
    seen = []

    def kill_midway(frame):
        seen.extend([1] * (MARK in frame))
        if MARK in frame and len(seen) == 5:
            wire.server.signal(signal.SIGKILL)
            return None
        return frame
    setattr(wire, direction, kill_midway)
    job = bag.start("run", "--name", "flow", "flow.yaml")
    wire.server.wait()
    bag.server()
    assert job.wait() == 0
    assert bag.results("flow")[0]["attempts"] == 1
    assert (bag / "public.out").read_bytes() == BULK
    assert sorted(os.listdir(bag.cwd)) == [".taskbag", "flow.yaml", "public.in", "public.out"]


@pytest.mark.parametrize("name, other", [("public.in", "secret.in"), ("public.in", "../abc.in"),
                                         ("public.out", "secret.out"), ("public.out", "../abc.out")])
def test_a_worker_gets_at_no_file_that_its_task_does_not_declare(bag, wire, name, other):
    bag.write("secret.in", BULK)
    wire.up = lambda frame: frame.replace(name.encode(), other.encode())
    assert f"{other} is not an {name.split('.')[1]}put of this task" in bag("run", "flow.yaml", status=1).stderr
    assert not list(bag.cwd.glob("*.out")) and not (bag / "../abc.out").exists()


def test_a_second_use_sends_nothing_unless_the_cache_is_spoiled(bag, wire):
    run(bag)
    blocks = []
    wire.down = lambda frame: (blocks.extend([1] * (MARK in frame)), frame)[1]
    run(bag, "--force")
    assert not blocks
    (entry,) = cached(bag)
    entry.write_bytes(BULK.upper())
    run(bag, "--force")
    assert blocks and (bag / "public.out").read_bytes() == BULK


def test_a_task_that_writes_to_its_input_spoils_it_for_nobody(served):
    outside = served.cwd.parent
    served.write("in", "right")
    flow(served, spoil={"inputs": "in", "outputs": "a",
                        "run": f"printf wrong > in; touch {outside}/spoiled a; {await_file(outside / 'read')}"},
         gate={"run": await_file(outside / "spoiled")},
         during={"after": "gate", "inputs": "in", "outputs": "b", "run": f"cp in b; touch {outside}/read"},
         later={"after": "spoil", "inputs": "in", "outputs": "c", "run": "cp in c"})
    run(served)
    assert [(served / name).read_text() for name in ("in", "b", "c")] == ["right"] * 3


def test_the_cache_drops_what_was_used_longest_ago_and_outlasts_its_worker(bag):
    bag.server()
    worker = sandboxed(bag, "w", "--cache", "250K")
    for name in "abc":
        bag.write(name, name * 100_000)
    bag.write("huge", "h" * 300_000)
    for name in ["a", "b", "a", "huge", "c"]:
        bag("run", "--range", "1..1", "--", "sh", "-c", f"wc {name} # {{}}")
    assert sorted(path.read_text()[0] for path in cached(bag)) == ["a", "c"]
    assert "Another worker uses the sandbox" in bag("worker", "--sandbox", "../w", status=None).stderr
    worker.stop()
    bag.worker("smaller", "--sandbox", "../w", "--cache", "150K")
    assert len(cached(bag)) == 1


def test_no_name_leads_out_of_the_job_or_the_sandbox(served):
    outside = served.cwd.parent / "outside"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    (served / "door").symlink_to("../outside")
    served.write("folder/plain", "x")
    (served / "folder/link").symlink_to(outside / "secret")
    assert "../outside/secret is outside" in failure(served, inputs="../outside/secret", run="true")
    assert "door/secret leads out" in failure(served, inputs="door/secret", run="true")
    assert "folder/link leads out" in failure(served, inputs="folder", run="true")
    assert "No such file" in failure(served, run="cat door/secret")
    assert "leads out" in failure(served, outputs="door/new", run="echo > door/new")
    assert "out leads out" in failure(served, outputs="out", run=f"ln -s {outside}/secret out")
    for name in ("../outside/new", f"{outside}/new"):
        assert "is not inside the job's directory" in failure(served, outputs=name, run="echo > {outputs}")
    served.write(".taskbag/key", "secret")
    assert "the bag's own directory" in failure(served, inputs=".taskbag/key", run="true")
    assert "the bag's own directory" in failure(served, outputs=".taskbag/key", run="echo > .taskbag/key")
    assert os.listdir(outside) == ["secret"]


def test_an_absolute_input_is_the_workers_own_and_an_inner_link_is_followed(served):
    served.write("real/data", "inner")
    (served / "link").symlink_to("real/data")
    own = served.write("../reference", "own")
    flow(served, only={"inputs": ["link", str(own)], "outputs": "out", "run": "cat {inputs} > out"})
    run(served)
    assert (served / "out").read_text() == "innerown"


def test_a_directory_with_links_in_it_is_the_same_after_it_has_moved(served):
    make = "mkdir -p env/lib && echo x > env/lib/a && ln -s lib env/lib64 && ln -s lib/a env/a && echo >> {}"
    count = served.cwd.parent / "count"
    flow(served, make={"outputs": "env", "run": make.format(count)},
         use={"inputs": "env", "outputs": "out", "run": f"cat env/a env/lib64/a > out && echo >> {count}"})
    for _ in range(2):
        run(served)
    assert lines_of(served / "out") == ["x", "x"] and len(lines_of(count)) == 2


def test_a_sweep_gets_what_it_names_can_resume_and_fails_rather_than_lose_a_file(served):
    count = served.cwd.parent / "count"
    program = served.script("show", f"echo ran >> {count}; cat $1")
    for n in (1, 2):
        served.write(f"data/{n}", f"row {n}\n")
    sweep = ["--name", "rows", "--range", "1..2", "--", program, "data/{}"]
    served("run", *sweep)
    assert "row 2" in served("log", "rows", "2").stdout
    served.write("data/2", "changed\n")
    served("run", "--resume", *sweep)
    assert len(lines_of(count)) == 3
    for script, name in [("echo > made{}", "made1"), ("sed -i s/r/R/ data/{}", "data/1"), ("rm data/{}", "data/1")]:
        done = served("run", "--range", "1..1", "--shell", "--", script, status=1)
        assert f"It changed {name} in its sandbox" in done.stderr


def test_a_task_goes_to_the_worker_that_has_most_of_its_bytes(bag):
    bag.server()
    for name, slots in (("small", 4), ("large", 1), ("empty", 8)):
        sandboxed(bag, name, "--resource", name, slots=slots)
    flow(bag, small={"resources": {"small": 1}, "outputs": "a", "run": "seq 10 > a"},
         large={"resources": {"large": 1}, "outputs": "b", "run": "seq 10000 > b"},
         one={"inputs": "a", "run": "true"},
         both={"after": "one", "inputs": ["a", "b"], "run": "true"},
         none={"after": "both", "run": "true"})
    results = run(bag)
    assert [results[step]["worker"] for step in ("both", "one", "none")] == ["large", "small", "empty"]


def test_a_directory_does_not_come_back_beside_files_that_the_task_did_not_write(served):
    served.write("parts/stale", "from an earlier run")
    assert "holds parts/stale" in failure(served, outputs="parts", run="rm -rf parts; mkdir parts; echo > parts/new")
    assert [path.name for path in (served / "parts").iterdir()] == ["stale"]


def test_a_private_output_stays_private(served):
    flow(served, only={"outputs": "secret", "run": "umask 077; echo > secret"})
    served("run", "flow.yaml")
    assert (served / "secret").stat().st_mode & 0o777 == 0o600
