"""--key: running a command again does not do its work again."""
from harness import lines_of, until
from relay import Relay


def ids(document):
    return [job["id"] for job in document["jobs"]]


def all_ids(bag):
    return sorted(ids(bag.json("status", status=None)))


def test_the_same_key_gives_the_same_job(any_bag):
    command = ["--key", "k", "--at", "+30m", "--expires", "+2h", "--range", "1..3", "--", "echo", "{}"]
    assert ids(any_bag.json("submit", *command)) == [1]
    assert ids(any_bag.json("submit", *command, env={"PATH": "/bin"})) == [1]
    assert "has already made job 1" in any_bag("submit", *command).stderr
    assert ids(any_bag.json("submit", "--key", "another", *command[2:])) == [2]
    assert all_ids(any_bag) == [1, 2]


def test_another_body_is_refused(bag):
    bag("submit", "--key", "k", "--range", "1..3", "--", "echo", "{}")
    for change in (["--range", "1..4"], ["--range", "1..3", "--at", "+1h"], ["--range", "1..3", "--env", "A=1"]):
        assert 'key "k"' in bag("submit", "--key", "k", *change, "--", "echo", "{}", status=2).stderr
    bag("put", "q", "--key", "k", "task", status=2)
    for key in ("", "x" * 256):
        bag("submit", "--key", key, "--", "true", status=2)
    assert (all_ids(bag), bag.queues()) == ([1], {})


def test_a_second_run_shows_the_first_and_runs_nothing(any_bag):
    command = ["run", "--key", "k", "--resume", "-k", "--range", "1..2", "--shell", "--", "echo {} | tee -a ran"]
    assert any_bag(*command).stdout == any_bag(*command).stdout == "1\n2\n"
    assert sorted(lines_of(any_bag / "ran")) == ["1", "2"]
    assert all_ids(any_bag) == [1]


def test_one_key_stands_for_all_the_workflows_of_a_submit(bag):
    bag.server()
    for name in "ab":
        bag.write(f"{name}.yaml", "steps:\n  only:\n    run: echo hello\n")
    assert bag("submit", "--key", "k", "a.yaml", "b.yaml").stderr.count("No worker is connected") == 1
    assert ids(bag.json("submit", "--key", "k", "a.yaml", "b.yaml")) == all_ids(bag) == [1, 2]


def test_a_put_is_not_repeated_even_after_its_tasks_are_done(any_bag):
    put = ["put", "q", "--key", "k", "--expires", "+1h"]
    any_bag(*put, input="a\nb\n")
    assert any_bag("take", "q", "--count", 2).stdout == "a\nb\n"
    assert any_bag.json(*put, input="a\nb\n") == {"queue": "q", "put": 2}
    any_bag(*put, input="a\nc\n", status=2)
    assert "16M" in any_bag("put", "q", "--key", "large", input=("x" * 2**20 + "\n") * 17, status=2).stderr
    assert any_bag.queues() == {}


def test_a_submit_whose_reply_was_lost_can_be_repeated_after_a_crash(bag):
    server = bag.server()
    command = ["--key", "k", "--name", "unanswered", "--", "true"]
    relay = Relay(bag, "submit", *command)
    relay.until(lambda: b"unanswered" in relay.sent)
    until(lambda: all_ids(bag) == [1], "the job")
    relay.kill()
    server.kill()
    bag.server()
    assert ids(bag.json("submit", *command)) == all_ids(bag) == [1]


def test_a_key_outlasts_the_leader_that_took_it(bag, cluster):
    cluster.init().start()
    command = ["submit", "--key", "k", "--at", "+1h", "--", "true"]
    bag(*command)
    bag("put", "q", "--key", "p", "once")
    cluster.kill(cluster.leader(), with_etcd=True)
    assert ids(bag.json(*command)) == all_ids(bag) == [1]
    bag("put", "q", "--key", "p", "once")
    assert bag.queues()["q"]["ready"] == 1
    cluster.verify()
