"""Remote calls through a bag: the example, `taskbag call`, and what happens when a party dies."""
import json
import signal
import subprocess

import pytest

from harness import ROOT, TASKBAG, free_ports, until

CALCULATOR = TASKBAG.parent / "examples/calculator"


def call(bag, *args, **options):
    return bag("call", "demo::Calculator", *args, **options)


def serving(bag, **options):
    bag.server()
    return bag.spawn(CALCULATOR, "serve", **options)


def test_the_example_waits_for_a_bag_and_a_server_that_start_after_it(bag):
    client = bag.spawn(CALCULATOR)
    serving(bag)
    assert client.wait() == 0
    assert client.stdout.splitlines() == ["5", "3", "division by zero", "0.75"]


def test_call_prints_json_and_picks_the_overload_that_fits(bag):
    serving(bag)
    assert call(bag, "add", -2, 3).stdout == "1\n"
    assert call(bag, "add", 0.5, 2).stdout == "2.5\n"
    assert call(bag, "add(double,double)", 2, 3).stdout == "5.0\n"
    assert json.loads(call(bag, "divide", 6, 4).stdout) == [3, 2]
    assert call(bag, "mean", "[1, 2, 6]").stdout == "3.0\n"


@pytest.mark.parametrize("args, status, words", [
    (["divide", 1, 0], 1, "std::domain_error: division by zero"),
    (["root", 4], 2, "Its interface has add, divide, mean, remember."),
    (["divide", 1], 2, "do not fit demo::Calculator.divide(int32,int32)->demo::Fraction{int32,int32}"),
    (["divide", 2**40, 1], 2, "out of range"),
    (["mean", "tea"], 2, "tea is not JSON"),
    (["add", "1,2"], 2, "1,2 is not JSON"),
    (["add", 1, 2, "--queue", "elsewhere", "--no-wait"], 3, 'Nobody serves the queue "elsewhere"'),
    (["add", 1, 2, "--queue", "tab\there"], 3, "no control characters"),
])
def test_call_names_what_went_wrong(bag, args, status, words):
    serving(bag)
    assert words in call(bag, *args, status=status).stderr
    assert call(bag, "add", 1, 1).stdout == "2\n"


def test_with_no_bag_a_call_ends_at_its_deadline_and_says_why(bag):
    assert "was not run. No server is running in" in call(bag, "add", 1, 2, "--timeout", "200ms", status=3).stderr


def test_a_paused_server_is_a_timeout(bag):
    server = serving(bag)
    call(bag, "add", 1, 2)
    server.signal(signal.SIGSTOP)
    assert "was not answered within 2s" in call(bag, "add", 1, 2, "--timeout", "2s", status=1).stderr


def test_a_call_that_times_out_while_its_server_is_paused_never_runs(bag):
    server = serving(bag)
    assert call(bag, "remember", 1).stdout == "1.0\n"
    server.signal(signal.SIGSTOP)
    call(bag, "remember", 10, "--timeout", "500ms", status=None)
    server.signal(signal.SIGCONT)
    assert call(bag, "remember", 1).stdout == "2.0\n"


def test_a_durable_calls_deadline_covers_connecting_to_a_paused_bag(bag):
    bag.server().signal(signal.SIGSTOP)
    assert "or still starting?" in call(bag, "add", 1, 2, "--durable", "--timeout", "1s", status=3).stderr
    assert "or still starting?" in bag("collect", "demo::Calculator/1", "--timeout", "1s", status=3).stderr


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_calls_and_their_results_outlast_a_clusters_leader(bag, cluster, fault):
    cluster.init().start()
    bag.spawn(CALCULATOR, "serve")
    assert call(bag, "remember", 1).stdout == "1.0\n"
    ended = call(bag, "remember", 2, "--durable").stdout.strip()
    assert bag("collect", ended).stdout == "3.0\n"
    unserved = call(bag, "add", 1, 2, "--durable", "--queue", "later").stdout.strip()
    waiting = [bag.start("collect", unserved), bag.start("call", "demo::Calculator", "add", 1, 2, "--queue", "later")]
    cluster.servers[cluster.leader()].signal(fault)
    assert bag("collect", ended).stdout == "3.0\n"
    assert call(bag, "remember", 4).stdout == "7.0\n"
    bag.spawn(CALCULATOR, "serve", env={"TASKBAG_QUEUES": "demo::Calculator=later"})
    assert [(process.wait(), process.stdout) for process in waiting] == [(0, "3\n")] * 2


def test_calls_work_again_after_the_bag_is_killed_and_restarted(bag):
    first = bag.server()
    bag.spawn(CALCULATOR, "serve")
    call(bag, "add", 1, 2)
    first.kill()
    waiting = bag.start("call", "demo::Calculator", "add", 3, 4)
    bag.server()
    assert (waiting.wait(), waiting.stdout) == (0, "7\n")


def test_a_durable_call_outlives_its_caller_and_the_bags_server(bag):
    first = bag.server()
    good = call(bag, "mean", "[1, 2]", "--durable").stdout.strip()
    bad = json.loads(call(bag, "mean", "[]", "--durable", "--json").stdout)["id"]
    assert "has not ended" in bag("collect", good, "--timeout", "100ms", status=1).stderr
    first.kill()
    serving(bag)
    assert bag("collect", good).stdout == bag("collect", good).stdout == "1.5\n"
    assert "std::invalid_argument: no numbers" in bag("collect", bad, status=1).stderr
    assert "is not the id of a durable call" in bag("collect", "17", status=2).stderr


def test_calls_go_over_tls_and_a_workers_key_cannot_make_them(bag):
    bag.server("--listen", f"127.0.0.1:{free_ports(1)[0]}")
    access = bag.directory / "access.json"
    bag.spawn(CALCULATOR, "serve", env={"TASKBAG_ACCESS": str(access)})
    assert call(bag, "add", 1, 2, "--access", access).stdout == "3\n"
    [workers] = bag.directory.glob("*work*.json")
    assert "no right" in call(bag, "add", 1, 2, "--access", workers, "--timeout", "1h", status=3).stderr


def test_the_environment_names_the_queue_for_both_sides(bag):
    renamed = {"TASKBAG_QUEUES": "demo::Calculator=sums"}
    serving(bag, env=renamed)
    assert call(bag, "add", 1, 2, env=renamed).stdout == "3\n"
    call(bag, "add", 1, 2, "--no-wait", status=3)
    until(lambda: ["sums.durable"] in [worker["queues"] for worker in bag.workers().values()], "its durable queue")


@pytest.mark.parametrize("shape", [[], ["--threads", 8], ["--queues", 50], ["--size", "1M", "--calls", 20]])
def test_the_benchmark_checks_its_answers_and_prints_its_figures(bag, shape):
    bag.server()
    figures = bag.json("bench", "rpc", *shape, *([] if "--calls" in shape else ["--calls", 3000]))
    assert figures["calls_per_s"] > 0 and figures["serial_p50_us"] > 0


def compile_store(method, declared, use):
    source = f"""#include <taskbag/rpc.h>
        struct Store {{ virtual {method} = 0; }};
        TASKBAG_INTERFACE(Store, {declared})
        int main() {{ taskbag::rpc::Proxy<Store> proxy; {use} }}"""
    command = ["g++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc++", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True)


def test_unusual_names_a_const_result_and_empty_braces_compile():
    done = compile_store("const std::string Root(std::vector<int>) = 0; virtual void table_()", "Root, table_",
                         "proxy.Root({}); async(proxy).Root({}).get(); nothrow(proxy).Root({}); proxy.table_();")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("method, declared, use, words", [
    ("int get(int key)", "get", 'proxy.get("seven");', "invalid conversion"),
    ("int get(int* key)", "get", "", "taskbag cannot encode this type"),
    ("void get(int& value)", "get", "", "cannot change its arguments"),
    ("int get(int key) = 0; virtual void put()", "get", "", "abstract"),
])
def test_a_wrong_type_fails_to_compile(method, declared, use, words):
    done = compile_store(method, declared, use)
    assert done.returncode != 0 and words in done.stderr
