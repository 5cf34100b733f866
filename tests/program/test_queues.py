"""put, take, read and queue."""
import signal
import subprocess
import time

from harness import TASKBAG, until


def test_tasks_come_back_in_order_and_byte_for_byte(any_bag):
    payloads = b"first\n\n  spaced \r\n\xff\xfe\n$(touch x)\n"
    any_bag("put", "q", input=payloads, text=False)
    assert any_bag("read", "q").stdout == "first\n"
    assert any_bag("take", "q", "--count", 5, text=False).stdout == payloads
    assert any_bag.queues() == {}


def test_json_loses_no_byte(bag):
    bag("put", "q", input="café\n".encode() + b"caf\xe9\n", text=False)
    assert bag.json("take", "q", "--count", 2) == {"payloads": ["café", {"hex": "636166e9"}]}


def test_nul_separates_tasks_that_hold_newlines(bag):
    bag("put", "q", "-0", input="two\nlines\0one\0")
    assert bag("take", "q", "-0", "--count", 2).stdout == "two\nlines\0one\0"


def test_a_take_that_runs_out_prints_what_it_got(any_bag):
    any_bag("put", "q", "only")
    assert any_bag("take", "q", "--count", 3, "--timeout", "100ms", status=1).stdout == "only\n"
    assert any_bag("take", "unknown", "--timeout", "10ms", status=1).stdout == ""
    assert any_bag("read", "unknown", "--timeout", "10ms", status=1).stdout == ""


def test_a_take_runs_out_while_its_server_is_paused(bag):
    server = bag.server()
    take = bag.start("take", "q", "--timeout", "2s")
    until(lambda: bag.workers() or not take.is_running)
    server.signal(signal.SIGSTOP)
    assert take.wait() == 1
    server.signal(signal.SIGCONT)
    bag("put", "q", "later")
    assert bag("take", "q").stdout == "later\n"


def test_a_waiting_take_is_woken_by_a_put(any_bag):
    take = any_bag.start("take", "q")
    until((any_bag.directory / "socket").exists)
    any_bag("put", "q", "hello")
    assert (take.wait(), take.stdout) == (0, "hello\n")


def test_a_task_that_cannot_be_written_stays(bag):
    bag("put", "q", "precious")
    with open("/dev/full", "w") as full:
        assert bag("take", "q", status=None, capture_output=False, stdout=full).returncode != 0
    assert bag("take", "q").stdout == "precious\n"


def test_higher_priorities_go_first(bag):
    for payload, priority in [("low", -1), ("plain", 0), ("high", 5), ("plain too", 0)]:
        bag("put", "q", payload, f"--priority={priority}")
    assert bag("take", "q", "--count", 4).stdout.splitlines() == ["high", "plain", "plain too", "low"]


def test_a_task_is_held_until_its_time(any_bag):
    any_bag("put", "q", "next year", "--at", "+9000h")
    start = time.time() + 0.5
    any_bag("put", "q", "soon", "--at", start)
    assert any_bag("take", "q").stdout == "soon\n"
    assert time.time() >= start
    assert any_bag.queues()["q"]["delayed"] == 1


def test_dead_tasks_are_shown_and_put_back(bag):
    bag("put", "q", "stale", "--expires", "+10ms")
    until(lambda: bag.queues()["q"]["dead"] == 1)
    bag("take", "q", "--timeout", "10ms", status=1)
    assert "stale" in bag("queue", "show", "q").stdout
    bag("queue", "requeue", "q")
    assert bag("take", "q").stdout == "stale\n"


def test_a_task_that_expires_before_its_start_is_dead_from_then(bag):
    bag("put", "q", "stale", "--at", "+1h", "--expires", "+10ms")
    until(lambda: bag.queues()["q"]["dead"] == 1)


def test_a_purge_empties_one_queue(bag):
    bag("put", "old", "a", "b")
    bag("put", "new", "c")
    bag("queue", "purge", "old")
    assert list(bag.queues()) == ["new"]


def test_takers_share_a_queue_without_repeats(bag):
    bag.server()
    takers = [bag.start("take", "q", "--count", 2500) for _ in range(4)]
    bag("put", "q", input="".join(f"{number}\n" for number in range(10000)))
    assert [taker.wait() for taker in takers] == [0] * 4
    assert sorted(int(line) for taker in takers for line in taker.stdout.split()) == list(range(10000))


def test_the_largest_payload_passes_and_a_larger_one_is_refused(bag):
    largest = "x" * 16 * 2**20
    bag("put", "q", input=largest)
    assert "16M" in bag("put", "q", input=largest + "x", status=2).stderr
    assert bag("take", "q", "--count", 2, "--timeout", "2s", status=1).stdout == largest + "\n"


def test_a_full_bag_refuses_puts_and_still_gives(bag):
    bag.server("--capacity", "1M")
    payload = "x" * 400_000
    bag("put", "q", input=payload)
    bag("put", "q", input=payload)
    refused = bag("put", "q", input=payload, status=None)
    assert refused.returncode != 0 and "--capacity" in refused.stderr
    bag("take", "q", "--count", 2)
    bag("put", "q", input=payload)


def test_the_library_example_adds_up_squares(bag):
    bag.server()
    done = subprocess.run([TASKBAG.parent / "examples/squares"], cwd=bag.cwd, env=bag.env, capture_output=True)
    assert int(done.stdout) == sum(number**2 for number in range(1, 101))


def test_the_queue_benchmark_sees_each_task_once(bag):
    bag.server()
    assert bag.json("bench", "queue", "--tasks", 50000, "--size", 100)["tasks_per_s"] > 0
    assert bag.queues() == {}
