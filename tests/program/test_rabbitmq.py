"""Remote calls and the library's queues on Debian's RabbitMQ. All share one broker, which takes seconds to boot."""
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from harness import PATIENCE, ROOT, TASKBAG, until
from web import Web, new_token, start_gateway

from bench.ports import LOOPBACK, free_ports
from bench.rabbitmq import Broker, Installation

pika = pytest.importorskip("pika")
pytestmark = pytest.mark.xdist_group("rabbitmq")

DEBIAN = Installation(TASKBAG.parent / "rabbitmq/usr")
CALCULATOR = TASKBAG.parent / "examples/calculator"
QUEUE = "demo::Calculator"
REPLIES = "amq.rabbitmq.reply-to"


class Rabbit(Broker):
    """One node, which also listens with TLS, and there wants a client's certificate."""

    def __init__(self, directory, cleanup):
        for name in ("broker", "client", "stranger"):
            subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                            "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
                           + (["-addext", f"subjectAltName=IP:{LOOPBACK}"] if name == "broker" else [])
                           + (["-CA", "broker.pem", "-CAkey", "broker.key"] if name == "client" else []),
                           cwd=directory, check=True, capture_output=True)
        [self.tls_port] = free_ports(1)
        super().__init__(directory, 1, cleanup, DEBIAN, f"""
listeners.ssl.1 = {LOOPBACK}:{self.tls_port}
ssl_options.cacertfile = {directory}/broker.pem
ssl_options.certfile = {directory}/broker.pem
ssl_options.keyfile = {directory}/broker.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
""")
        self.url = f"amqp://guest:guest@{LOOPBACK}:{self.ports[0]}"

    def secure_url(self, authority="broker", more=""):
        files = self.directory
        return (f"amqps://guest:guest@{LOOPBACK}:{self.tls_port}?cacertfile={files}/{authority}.pem"
                f"&certfile={files}/client.pem&keyfile={files}/client.key{more}")

    def obey(self, action, *words):
        """Does what a C++ test asks for."""
        def evaluate(code):
            self.ask("rabbitmqctl", "eval", code)

        {
            # RabbitMQ 3.10 forgets a quorum queue that it has only just made, unless its index of them is synced.
            "kill": lambda: (evaluate("[dets:sync(Table) || Table <- dets:all()]."), self.server(0).kill()),
            "delete": lambda: self.delete_under_consumer(*words),
            "start": lambda: self.start(0),
            "pause": lambda: os.kill(self.server(0).pid, signal.SIGSTOP),
            "resume": lambda: os.kill(self.server(0).pid, signal.SIGCONT),
            "raise_alarm": lambda: evaluate("rabbit_alarm:set_alarm({{resource_limit, memory, node()}, []})."),
            "clear_alarm": lambda: evaluate("rabbit_alarm:clear_alarm({resource_limit, memory, node()})."),
            "shorten_consumer_timeout": lambda: evaluate(
                "application:set_env([{rabbit, [{consumer_timeout, 2000}, {channel_tick_interval, 100}]}])."),
            "restore_consumer_timeout": lambda: evaluate("application:set_env(rabbit, consumer_timeout, 1800000)."),
        }[action]()

    def delete_under_consumer(self, queue):
        """Returns once the consumer has noticed, and has declared the queue again."""
        def consumers():
            try:
                with connection.channel() as channel:
                    return channel.queue_declare(queue, passive=True).method.consumer_count
            except pika.exceptions.ChannelClosedByBroker:
                return 0

        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            connection.channel().queue_delete(queue)
            until(consumers, "the consumer to come back")


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    if not DEBIAN.exists():
        pytest.skip(f"needs RabbitMQ in {DEBIAN.prefix}, where ./dev test program unpacks it")
    with ExitStack() as cleanup:
        yield Rabbit(tmp_path_factory.mktemp("rabbitmq"), cleanup)


@pytest.fixture
def channel(rabbit, bag):
    """Also points the bag's processes at the broker."""
    bag.env["TASKBAG_BROKER"] = rabbit.url
    with pika.BlockingConnection(pika.URLParameters(rabbit.url)) as connection:
        channel = connection.channel()
        channel.queue_delete(QUEUE)
        channel.queue_declare(QUEUE, durable=True, arguments={"x-expires": 3_600_000})
        yield channel


def serve(bag, channel, *command, **options):
    server = bag.spawn(*command, **options)
    until(lambda: channel.queue_declare(QUEUE, passive=True).method.consumer_count or not server.is_running, "a server")
    return server


def next_message(channel, queue):
    """Leaves it unacknowledged."""
    return until(lambda: (message := channel.basic_get(queue))[0] and message, f"a message on {queue}")


@pytest.mark.parametrize("program, tests", [
    ("rpc_test", "*/rabbitmq"),
    ("rabbit_test", "Queues.*"),
    ("rabbit_test", "Faults.*"),
])
def test_the_library_on_rabbitmq(rabbit, program, tests):
    path = TASKBAG.parent / "sanitize/tests" / program
    if not path.exists():
        pytest.skip(f"needs {path}, which ./dev test unit builds")
    output = []
    with subprocess.Popen([path, f"--gtest_filter={tests}"], env=os.environ | {"TASKBAG_TEST_BROKER": rabbit.url},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        watchdog = threading.Timer(3 * PATIENCE, process.kill)
        watchdog.start()
        try:
            for line in process.stdout:
                print(line, end="")
                output.append(line)
                if line.startswith("BROKER "):
                    rabbit.obey(*line.split()[1:])
                    print(file=process.stdin)
            assert process.wait() == 0
        finally:
            watchdog.cancel()
            process.kill()
    assert any("[       OK ]" in line for line in output)


def test_the_calculator_works_over_tls_and_for_pika(bag, rabbit, channel):
    secure = {"TASKBAG_BROKER": rabbit.secure_url()}
    serve(bag, channel, CALCULATOR, "serve", env=secure)
    ours, theirs = bag.spawn(CALCULATOR, env=secure), bag.spawn(sys.executable, ROOT / "examples/pika/client.py")
    assert (ours.wait(), ours.stdout) == (0, "5\n3\ndivision by zero\n0.75\n")
    assert (theirs.wait(), theirs.stdout) == (0, "5\n3.0\nstd::domain_error: division by zero\n")


def test_pika_serves_a_client_that_started_first(bag, channel):
    channel.queue_delete(QUEUE)
    early = bag.start("call", QUEUE, "add", 2, 3)
    bag.spawn(sys.executable, ROOT / "examples/pika/server.py")
    assert (early.wait(), early.stdout) == (0, "5\n")
    assert "ZeroDivisionError: division by zero" in bag("call", QUEUE, "divide", 1, 0, status=None).stderr


def test_strange_and_duplicate_replies_are_dropped(bag, channel):
    caller = bag.start("call", QUEUE, "add", 2, 3)
    _, call, _ = next_message(channel, QUEUE)
    for correlation, body in ((None, "1"), ("text", "2"), ("999", "3"), (call.correlation_id, "5"),
                              (call.correlation_id, "6")):
        channel.basic_publish("", call.reply_to, body, pika.BasicProperties(correlation_id=correlation))
    assert (caller.wait(), caller.stdout) == (0, "5\n")


def test_a_call_whose_server_died_is_not_run_again(bag, channel):
    caller = bag.start("call", QUEUE, "add", 2, 3)
    with channel.connection.channel() as dying:
        next_message(dying, QUEUE)
    serve(bag, channel, CALCULATOR, "serve")
    assert caller.wait() != 0
    assert "may or may not have run" in caller.stderr and "consumer_timeout" in caller.stderr


def test_malformed_requests_get_errors_and_the_server_serves_on(bag, channel):
    serve(bag, channel, CALCULATOR, "serve")
    replies = channel.queue_declare("", exclusive=True).method.queue
    add = f"{QUEUE}.add"
    channel.basic_publish("", QUEUE, b"no properties at all")
    channel.basic_publish("", QUEUE, b"[1, 2]", pika.BasicProperties(type=add, reply_to=f"{REPLIES}.nowhere"))
    for body, properties in ((b"[1,", {"type": add}), (b"[1, 2]", {}), (b"", {"type": f"{QUEUE}.nothing"}),
                             (b"[1, 2]", {"type": add, "content_type": "text/xml", "headers": {"a": [{"b": None}]}})):
        channel.basic_publish("", QUEUE, body, pika.BasicProperties(reply_to=replies, correlation_id="c", **properties))
        _, answer, why = next_message(channel, replies)
        assert (answer.correlation_id, answer.headers["status"]) == ("c", "unsupported") and why
    assert bag("call", QUEUE, "add", 2, 3).stdout == "5\n"


def test_a_task_that_keeps_killing_its_workers_is_buried_and_those_behind_it_are_not(bag, rabbit, channel):
    queue = f"{QUEUE}.durable"
    serve(bag, channel, CALCULATOR, "serve")
    assert bag.spawn(CALCULATOR).wait() == 0
    bag.close()
    until(lambda: channel.queue_declare(queue, passive=True).method.consumer_count == 0, "the server to be gone")
    channel.confirm_delivery()
    for name in ("1", "2"):
        call = f"call/1\n{QUEUE}.add\njson\n[{name}, 1]"
        channel.basic_publish("", queue, call, pika.BasicProperties(message_id=name))
    for _ in range(5):
        with channel.connection.channel() as dying:
            next_message(dying, queue), next_message(dying, queue)
    serve(bag, channel, CALCULATOR, "serve")
    _, dead, _ = next_message(channel, f"{queue}.dead")
    assert dead.message_id == "1" and "consumer_timeout" in dead.headers["error"]
    channel.basic_nack(0, multiple=True)
    for _ in range(25):  # Past the delivery limit that RabbitMQ 4 gives a queue by default.
        channel.basic_reject(next_message(channel, f"{queue}.dead")[0].delivery_tag)
    channel.queue_declare(f"{queue}.answer.2", durable=True,
                          arguments={"x-queue-type": "classic", "x-expires": 86_400_000})
    assert next_message(channel, f"{queue}.answer.2")[2].endswith(b"\n3")


def test_a_task_of_a_newer_format_is_set_aside_whole(bag, channel):
    queue = f"{QUEUE}.durable"
    serve(bag, channel, CALCULATOR, "serve")
    assert bag("collect", bag("call", QUEUE, "add", 1, 2, "--durable").stdout.strip()).stdout == "3\n"
    headers = {"taskbag_format": 2, "novelty": "kept"}
    channel.basic_publish("", queue, "unheard of", pika.BasicProperties(message_id="7", headers=headers))
    dead_list = iter(lambda: next_message(channel, f"{queue}.dead"), None)  # Other tests have left theirs on it.
    _, dead, body = next(message for message in dead_list if message[1].message_id == "7")
    assert body == b"unheard of" and headers.items() <= dead.headers.items()
    assert "has format 2" in dead.headers["error"]


@pytest.mark.parametrize("url_of, words", [
    (lambda rabbit: rabbit.url.replace(":guest@", ":SECRET@"), "Check the user and the password"),
    (lambda rabbit: rabbit.url + "/elsewhere", "vhost elsewhere not found"),
    (lambda rabbit: rabbit.secure_url("stranger"), "certificate is not trusted"),
    (lambda rabbit: rabbit.secure_url().replace("cacertfile", "keyfile"), "certificate is not trusted"),
    (lambda rabbit: rabbit.secure_url(more="&server_name_indication=other.test"), "hostname mismatch"),
    (lambda rabbit: rabbit.secure_url("absent"), "absent.pem cannot be used"),
    (lambda rabbit: rabbit.secure_url().partition("&")[0], "Check certfile and keyfile"),
])
def test_a_refused_login_is_explained_and_not_waited_out(bag, rabbit, url_of, words):
    env = {"TASKBAG_BROKER": url_of(rabbit)}
    caller = bag.start("call", "--timeout", "1h", QUEUE, "add", env=env)
    for process in (caller, bag.spawn(CALCULATOR, "serve", env=env)):
        assert process.wait() != 0
        assert words in process.stderr and "SECRET" not in process.stderr and ":guest" not in process.stderr


def test_a_gateway_calls_only_the_interfaces_that_a_token_names(bag, channel):
    exact, starred = (new_token(bag, scope, options=["--tokens", "tokens"]) for scope in (f"call:{QUEUE}", "call:*"))
    web = Web(start_gateway(bag, "--tokens", "tokens"), exact)
    serve(bag, channel, CALCULATOR, "serve")
    assert web.post(f"/v1/calls/{QUEUE}/add", json=[2, 3], status=200).json == {"result": 5}
    web.post("/v1/calls/rides/add", json=[2, 3], token=starred, status=403)
    web.get("/openapi.json", token=None)
