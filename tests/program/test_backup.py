"""backup and restore."""
import stat

import pytest

from harness import await_file, until
from relay import Relay

MB = 2**20


def jobs_in(bag, directory):
    return {job["id"]: job for job in bag.json("status", "--dir", directory, status=None)["jobs"]}


def view(bag, directory):
    """All that a user can see of the jobs and queues."""
    def ask(*args):
        return bag(*args, "--dir", directory, status=None).stdout

    jobs = {job: (ask("results", job), ask("log", job, "--all")) for job in jobs_in(bag, directory)}
    return jobs, ask("queue", "list", "--json")


def archive_jobs(bag):
    """So many finished jobs that they leave the live state. Each has one failed task of two."""
    for job in range(40):
        bag.write(f"w{job}.yaml", f"steps:\n  a:\n    run: echo a{job}\n  b:\n    run: echo b{job}; test -e mended\n")
    bag("run", *(f"w{job}.yaml" for job in range(40)), status=1)
    until((bag.directory / "archive.db").exists, "the archive")


def add_bulk(bag):
    bag("put", "bulk", input="".join(f"{task:01000}\n" for task in range(6000)))


def test_everything_comes_back(any_bag):
    bag = any_bag
    archive_jobs(bag)
    bag("forget", 40)
    bag("run", "--name", "loud", "--", "seq", 500_000)
    bag("submit", "--key", "k", "--at", "+1h", "--", "true")
    bag("put", "q", "low")
    bag("put", "q", "--priority", 1, input="x" * 16 * MB)
    bag("put", "stale", "--expires", 1, "never")
    assert bag.json("backup", "saved") == {"jobs": 41, "queues": 2, "lacks_output": False}
    assert stat.S_IMODE((bag / "saved").stat().st_mode) == 0o600 and not (bag / "saved.partial").exists()

    bag("restore", "--dir", "new", "saved")
    assert view(bag, "new") == view(bag, bag.directory)
    assert bag.json("queue", "list", "--dir", "new")["queues"][1]["dead"] == 1
    assert bag("take", "--dir", "new", "q", "--count", 2).stdout == "x" * 16 * MB + "\nlow\n"
    assert bag.json("submit", "--dir", "new", "--key", "k", "--at", "+1h", "--", "true")["jobs"][0]["id"] == 42
    assert bag.json("submit", "--dir", "new", "--", "true")["jobs"][0]["id"] == 43
    bag.write("mended", "")
    assert bag("retry", "--dir", "new", 7).stdout == "b6\n"


def test_a_running_task_runs_again_on_a_worker_that_was_waiting(bag):
    bag.server()
    bag.worker("old")
    bag("submit", "--name", "j", "--env", "SECRET=s", "--shell", "--", f"echo $SECRET; {await_file('go')}")
    until(lambda: bag("log", "j").stdout == "s\n", "the task's start")
    assert "--env" in bag("backup", "saved").stderr
    bag.server("--dir", "new")
    bag.start("worker", "--dir", "new", "--name", "new")
    until(lambda: bag.json("workers", "--dir", "new")["workers"], "the worker")
    bag("restore", "--dir", "new", "saved")
    bag.write("go", "")
    bag("wait", "--dir", "new", "j")
    assert bag("log", "--dir", "new", "j", 1).stdout == "s\ns\n"
    assert [worker["name"] for worker in bag.json("workers", "--dir", "new")["workers"]] == ["new"]


def test_a_backup_shows_the_moment_at_which_it_began(bag):
    bag.server()
    bag.worker("w")
    archive_jobs(bag)
    bag("run", "--name", "live", "--shell", "--", "echo once; test -e mended", status=1)
    add_bulk(bag)
    before = view(bag, bag.directory)
    relay = Relay(bag, "backup", "saved")
    relay.until(lambda: len(relay.received) > MB)

    bag.write("mended", "")
    bag("retry", 3)
    bag("retry", "live")
    bag("take", "bulk", "--count", 5900)
    size = (bag.directory / "archive.db").stat().st_size
    bag("run", *(f"w{job}.yaml" for job in range(40)))
    until(lambda: (bag.directory / "archive.db").stat().st_size > size, "more jobs in the archive")

    assert relay.finish() == 0
    assert bag.json("restore", "--dir", "new", "saved")["jobs"] == 41
    assert view(bag, "new") == before


@pytest.mark.parametrize("victim", ["command", "server"])
def test_an_interrupted_restore_leaves_an_empty_bag(bag, victim):
    bag("run", "--", "seq", 800_000)  # The oldest job comes last, and its log takes several blocks.
    archive_jobs(bag)
    bag("backup", "saved")
    server = bag.server("--dir", "new")
    relay = Relay(bag, "restore", "saved", directory=bag / "new")
    relay.until(lambda: (bag / "new/logs/1.log").exists())
    assert jobs_in(bag, "new") == {}
    bag("results", "--dir", "new", "w5", status=2)
    assert "being restored" in bag("put", "--dir", "new", "q", "early", status=2).stderr
    if victim == "server":
        server.kill()
    relay.kill()

    until(lambda: bag("put", "--dir", "new", "q", "task", status=None).returncode == 0, "the restore's end")
    assert jobs_in(bag, "new") == {} and not list((bag / "new/logs").iterdir())
    bag("take", "--dir", "new", "q")
    bag("restore", "--dir", "new", "saved")
    assert view(bag, "new") == view(bag, bag.directory)


def test_an_interrupted_backup_leaves_the_older_one(bag):
    bag.server()
    bag("backup", "saved")
    older = (bag / "saved").read_bytes()
    add_bulk(bag)
    relay = Relay(bag, "backup", "saved")
    relay.until(lambda: len(relay.received) > 3 * MB)
    assert "Another backup" in bag("backup", "saved", status=2).stderr
    relay.kill()
    assert (bag / "saved").read_bytes() == older
    assert bag.json("backup", "saved")["queues"] == 1 and not (bag / "saved.partial").exists()


def test_a_bad_file_is_refused_before_a_bag_is_made(bag):
    add_bulk(bag)
    bag("backup", "saved")
    good = (bag / "saved").read_bytes()
    for content, cause in [(good[:-1], "damaged"), (good[:17], "damaged"), (good + b"x", "damaged"),
                           (good.replace(b"0005999", b"0005990"), "damaged"), (b"", "not a backup"),
                           (good.replace(b"backup 1", b"backup 2"), "newer taskbag")]:
        assert cause in bag("restore", "--dir", "new", bag.write("bad", content), status=2).stderr
    bag("restore", "--dir", "new", "missing", status=2)
    bag("backup", "--dir", "new", "other", status=2)
    bag("backup", ".", status=2)
    bag("backup", "no/such/directory", status=2)
    assert not (bag / "new").exists()


def test_a_bag_that_is_in_use_or_too_small_is_left_as_it_is(bag):
    add_bulk(bag)
    bag("backup", "saved")
    bag("put", "--dir", "used", "q", "mine")
    assert "Nothing was changed" in bag("restore", "--dir", "used", "saved", status=2).stderr
    assert bag("take", "--dir", "used", "q").stdout == "mine\n"
    bag.server("--dir", "small", "--capacity", "2M")
    assert "--capacity" in bag("restore", "--dir", "small", "saved", status=1).stderr
    bag("put", "--dir", "small", "q", "fits")
    assert [queue["name"] for queue in bag.json("queue", "list", "--dir", "small")["queues"]] == ["q"]


def test_a_bag_moves_into_a_cluster_and_back(bag, cluster):
    archive_jobs(bag)
    add_bulk(bag)
    bag("submit", "--at", "+1h", "--", "true")
    bag("backup", "saved")
    before = view(bag, bag.directory.rename(bag / "old"))

    cluster.init().start()
    bag("restore", "saved")
    cluster.verify()
    assert bag.json("backup", "again") == {"jobs": 41, "queues": 1, "lacks_output": False}
    bag("cluster", "transfer", cluster.followers()[0])
    assert view(bag, cluster.root) == before
    bag("restore", "--dir", "back", "again")
    assert view(bag, "back") == before
