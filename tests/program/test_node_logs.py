"""Output that is spread over the nodes of a cluster."""
import signal

from harness import await_file, until


def logs_on(cluster, name):
    return sorted(path.name for path in (cluster.root / name).glob("logs/*"))


def restored_log(bag, backup):
    bag("restore", "--dir", f"{backup}.bag", backup)
    return bag("log", "--dir", f"{backup}.bag", "j").stdout


def test_output_is_whole_across_failovers_and_forgotten_everywhere(bag, cluster):
    cluster.init().start()
    bag.worker("w")
    script = f"echo one; {await_file('second')}; echo two; {await_file('third')}; echo three"
    run = bag.start("run", "--name", "j", "--shell", "--", script)
    until(lambda: bag("log", "j", status=None).stdout == "one\n", "the first line")
    follower = bag.start("log", "j", "--follow")
    until(lambda: follower.stdout == "one\n", "the follower")

    first = cluster.leader()
    cluster.kill(first)
    bag.write("second", "")
    until(lambda: follower.stdout == "one\ntwo\n", "the second line")
    partial = bag("log", "j", status=3)
    assert partial.stdout == "two\n" and f"node {first} holds a part of it, and is down" in partial.stderr

    cluster.start(first)
    bag("cluster", "transfer", first)
    bag.write("third", "")
    assert (run.wait(), run.stdout) == (0, "one\ntwo\nthree\n")
    follower.wait()
    assert follower.stdout == bag("log", "j").stdout == "one\ntwo\nthree\n"
    assert not bag.json("backup", "saved")["lacks_output"]
    assert restored_log(bag, "saved") == "one\ntwo\nthree\n"

    (second,) = [name for name in cluster.followers() if logs_on(cluster, name)]
    cluster.servers[second].signal(signal.SIGSTOP)
    assert bag("log", "j", status=3).stdout.endswith("three\n")
    cluster.kill(second)
    partial = bag("backup", "partial", "--json")
    assert '"lacks_output": true' in partial.stdout and f"node {second} holds a part of it" in partial.stderr
    assert restored_log(bag, "partial").endswith("three\n")
    bag("forget", "j")
    assert logs_on(cluster, second) == ["1.log"]
    cluster.start(second)
    until(lambda: not any(logs_on(cluster, name) for name in cluster.names), "the logs to go")


def test_the_tasks_of_a_job_come_in_order_from_several_nodes(bag, cluster):
    cluster.init().start()
    bag.worker("w")
    script = "n={}; seq $((n * 100000)) $((n * 100000 + 99999)); test -e mended || test $((n % 2)) = 0"
    bag("run", "--name", "j", "--range", "1..4", "--shell", "--", script, status=1)
    first = cluster.leader()
    bag("cluster", "transfer", cluster.followers()[0])
    bag.write("mended", "")
    bag("retry", "j")
    bag("wait", "j")
    assert bag("log", "j").stdout.split() == [str(number) for number in range(100_000, 500_000)]
    bag("backup", "saved")
    assert restored_log(bag, "saved") == bag("log", "j").stdout
    assert bag("log", "--all", "--dir", "saved.bag", "j").stdout == bag("log", "--all", "j").stdout

    cluster.stop(first)
    (cluster.root / first / "logs/1.log").unlink()
    cluster.start(first)
    assert f"node {first} holds a part of it, and has lost its log file" in bag("log", "j", status=3).stderr


def test_a_leader_that_cannot_store_output_steps_down(bag, cluster):
    cluster.init().start()
    bag.worker("w")
    first = cluster.leader()
    (cluster.root / first / "logs").write_text("in the way")
    assert bag("run", "--", "echo", "stored").stdout == "stored\n"
    assert cluster.leader() != first and "no longer leads" in cluster.servers[first].stderr


def test_the_log_of_many_tasks_can_be_read(bag, cluster):
    cluster.init(1).start()
    bag.worker("w")
    bag("run", "--name", "j", "--range", "1..600", "--", "echo", "{}")
    assert bag("log", "j").stdout.split() == [str(number) for number in range(1, 601)]
