"""What becomes of running tasks when servers, workers and runs come and go."""
import signal
import socket
import struct
import threading
import time

from harness import lines_of, until

# Notes its start, and then waits to be let go.
GATED = 'echo "$TASKBAG_TASK" >> started; until [ -e go ]; do sleep 0.02; done; echo done'


def submit_gated(bag, count):
    bag("submit", "--name", "job", "--range", f"1..{count}", "--", "sh", "-c", GATED, "{}")


def await_running(bag, count):
    until(lambda: len(lines_of(bag / "started")) == count and bag.job("job")["running"] == count)


def finish(bag):
    (bag / "go").touch()
    bag("wait", "job")
    return bag.results("job")


def test_running_tasks_outlive_the_server(bag):
    server = bag.server()
    workers = [bag.worker("a"), bag.worker("b")]
    submit_gated(bag, 4)
    await_running(bag, 4)
    for _ in range(3):
        server.kill()
        server = bag.server()
        until(lambda: [worker["state"] for worker in bag.workers().values()] == ["busy", "busy"])
    assert [row["attempts"] for row in finish(bag)] == [1] * 4
    assert sorted(lines_of(bag / "started")) == ["1", "2", "3", "4"]
    assert all(worker.is_running for worker in workers)


def test_a_worker_holds_results_and_output_for_an_absent_server(bag):
    server = bag.server()
    bag.worker("w")
    bag("submit", "--name", "job", "--", "sh", "-c", GATED + "; touch ended")
    await_running(bag, 1)
    server.kill()
    (bag / "go").touch()
    until((bag / "ended").exists)
    bag.server()
    assert [row["attempts"] for row in finish(bag)] == [1]
    assert bag("log", "job").stdout == "done\n"


def test_a_task_that_lasts_twenty_leases_starts_once(bag):
    bag.server("--lease", "500ms")
    bag.worker("a")
    bag.worker("b")
    bag("run", "--name", "job", "--", "sh", "-c", "echo >> started; sleep 10")
    assert len(lines_of(bag / "started")) == 1
    assert bag.results("job")[0]["attempts"] == 1


def test_the_tasks_of_a_killed_worker_move_within_two_seconds(bag):
    bag.server()
    heir = bag.worker("w0")

    def seconds_to_move(generation):
        nonlocal heir
        for name in ("started", "go"):
            (bag / name).unlink(missing_ok=True)
        submit_gated(bag, 2)
        await_running(bag, 2)
        doomed, heir = heir, bag.worker(f"w{generation}")
        killed = time.time()
        doomed.kill()
        until(lambda: len(lines_of(bag / "started")) == 4)
        results = finish(bag)
        assert [(row["worker"], row["attempts"]) for row in results] == [(f"w{generation}", 2)] * 2
        return max(row["started"] for row in results) - killed

    assert any(seconds_to_move(generation) < 2 for generation in range(1, 6))  # A busy machine can spoil one try.


def test_the_result_of_a_worker_that_overslept_is_refused(bag):
    bag.server("--lease", "1s")
    sleeper = bag.worker("sleeper")
    script = 'if [ "$TASKBAG_ATTEMPT" = 1 ]; then ' + GATED + "; touch ended; exit 7; fi; echo second"
    bag("submit", "--name", "job", "--", "sh", "-c", script)
    await_running(bag, 1)
    sleeper.signal(signal.SIGSTOP)
    bag.worker("heir")
    bag("wait", "job")
    accepted = bag.results("job")
    (bag / "go").touch()
    until((bag / "ended").exists)
    sleeper.signal(signal.SIGCONT)
    bag("run", "--on", "sleeper", "--", "true")  # By then it has said all that it had to say.
    assert bag.results("job") == accepted
    assert [(row["state"], row["worker"], row["attempts"]) for row in accepted] == [("ok", "heir", 2)]


def test_a_task_that_kills_every_worker_ends_as_lost(bag):
    bag.server()
    bag("submit", "--name", "job", "--lost-retries", 1, "--", "sh", "-c", GATED)
    for count in (1, 2):
        worker = bag.worker(f"w{count}")
        until(lambda: len(lines_of(bag / "started")) == count and bag.workers()[f"w{count}"]["state"] == "busy")
        worker.kill()
    bag("wait", "job", status=1)
    assert [(row["state"], row["attempts"]) for row in bag.results("job")] == [("lost", 2)]


def test_a_drained_worker_finishes_its_tasks_and_leaves(bag):
    bag.server()
    worker = bag.worker("w")
    submit_gated(bag, 3)
    await_running(bag, 2)
    bag("workers", "drain", "w")
    (bag / "go").touch()
    assert worker.wait() == 0
    assert (bag.job("job")["ok"], bag.job("job")["waiting"]) == (2, 1)


class Eavesdropper:
    """Stands between one client and the server, and keeps what each sends."""

    def __init__(self, bag, name):
        self.directory = bag / name
        self.directory.mkdir(mode=0o700)
        (self.directory / "lock").touch()  # What marks a directory as a bag.
        self.sent, self.received = bytearray(), bytearray()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.directory / "socket"))
        listener.listen()
        threading.Thread(target=self._serve, args=(listener, bag.directory / "socket"), daemon=True).start()

    def _serve(self, listener, target):
        with listener, listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server:
            server.connect(str(target))
            threading.Thread(target=self._copy, args=(server, client, self.received), daemon=True).start()
            self._copy(client, server, self.sent)

    @staticmethod
    def _copy(source, sink, record):
        try:
            while data := source.recv(65536):
                record += data
                sink.sendall(data)
        except OSError:
            pass

    def frames_sent(self):
        data, sizes = bytes(self.sent), []
        while len(data) >= 4:
            sizes.append(struct.unpack_from("<I", data)[0])
            data = data[4 + sizes[-1]:]
        return sizes


def test_an_idle_worker_and_waiting_clients_send_only_heartbeats(bag):
    bag.server("--lease", "1s")
    bag("submit", "--name", "later", "--at", "+1h", "--", "true")
    taps = {}
    for command in (["worker"], ["wait", "later"], ["take", "q"]):
        taps[command[0]] = Eavesdropper(bag, command[0])
        bag.start(*command, "--dir", taps[command[0]].directory)

    def heartbeats_in_a_row(tap, count):
        return tap.frames_sent()[-count:] == [0] * count  # A heartbeat is an empty frame.

    until(lambda: heartbeats_in_a_row(taps["worker"], 4) and heartbeats_in_a_row(taps["take"], 4))
    until(lambda: taps["wait"].received.count(b"later") >= 2)  # It has looked the job up, and watches it.
    before = {name: len(tap.frames_sent()) for name, tap in taps.items()}
    until(lambda: len(taps["worker"].frames_sent()) >= before["worker"] + 8)
    for name, tap in taps.items():
        assert set(tap.frames_sent()[before[name]:]) <= {0}, name


def test_two_runs_in_one_directory_both_finish(bag):
    first = bag.start("run", "--name", "first", "--", "sh", "-c", GATED)
    until((bag / "started").exists)
    second = bag.start("run", "--name", "second", "--range", "1..6", "-j", 2, "--", "sh", "-c",
                       "echo {} >> second; until [ -e go-on ]; do sleep 0.02; done")
    until(lambda: len(lines_of(bag / "second")) == 2)
    (bag / "go").touch()
    assert first.wait() == 0  # It was serving the bag, and now the second must.
    (bag / "go-on").touch()
    assert second.wait() == 0
    assert sorted(lines_of(bag / "second")) == list("123456")


def test_many_runs_at_once_each_get_their_own_output(bag):
    runs = [bag.start("run", "--range", "1..20", "--", "echo", f"{number}:{{}}") for number in range(8)]
    for number, run in enumerate(runs):
        assert run.wait() == 0
        assert sorted(run.stdout.split()) == sorted(f"{number}:{value}" for value in range(1, 21))


def test_a_run_makes_way_for_a_server_and_keeps_its_tasks(bag):
    run = bag.start("run", "--name", "job", "--", "sh", "-c", GATED)
    await_running(bag, 1)
    bag.server()
    assert [row["attempts"] for row in finish(bag)] == [1]
    assert (run.wait(), run.stdout) == (0, "done\n")


def test_a_job_waits_for_its_time_and_higher_priorities_go_first(bag):
    bag.server()
    start = time.time() + 1
    bag("submit", "--name", "timed", "--at", start, "--priority=-9", "--", "true")
    for name, priority in [("low", -1), ("plain", 0), ("high", 1)]:
        bag("submit", "--name", name, f"--priority={priority}", "--", "sh", "-c", f"echo {name} >> order")
    bag.worker("w", slots=1)
    bag("wait", "low", "plain", "high", "timed")
    assert lines_of(bag / "order") == ["high", "plain", "low"]
    assert bag.results("timed")[0]["started"] >= start


def test_waiting_for_an_unfinished_job_with_no_server_exits_3(bag):
    bag("submit", "--name", "job", "--", "true")
    bag("wait", "job", status=3)
