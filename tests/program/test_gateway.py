"""The gateway itself: tokens, puts, HTTP's corners and limits, TLS, and a bag that comes and goes."""
import json
import resource
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, until
from web import Web, new_token, serve_web, start_gateway

TASKS = "/v1/queues/q/tasks"


def taken(bag, queue="q"):
    return bag.json("take", queue, "--count", 10**6, "--timeout", "0s", status=1)["payloads"]


def head(web, *lines, path=TASKS):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: test", f"Authorization: Bearer {web.token}", *lines, "", ""])


def dial(web, text=""):
    client = socket.create_connection(web.address, PATIENCE)
    client.sendall(text.encode())
    return client


def rest_of(client):
    with client, client.makefile("rb") as stream:
        return stream.read().decode()


def test_what_got_201_outlives_the_server(bag):
    web = serve_web(bag)
    with ThreadPoolExecutor(16) as pool:
        ids = list(pool.map(lambda n: web.post(TASKS, str(n)).json["id"], range(200)))
    web.post(TASKS, b"\xff\n\0")
    web.process.kill()
    assert len(set(ids)) == 200
    *numbers, binary = taken(bag)
    assert numbers == [str(n) for n in sorted(range(200), key=lambda n: int(ids[n]))]
    assert binary == {"hex": "ff0a00"}


def test_a_batch_is_lines_or_a_list_of_strings_and_all_or_nothing(bag):
    web = serve_web(bag)
    assert web.post("/v1/queues/q/batches", "a\r\n\nb").json["count"] == 3
    assert web.post("/v1/queues/q/batches", json=["two\nlines", "é"]).json["count"] == 2
    assert "list of strings" in web.post("/v1/queues/q/batches", json=["x", {}], status=400).json["detail"]
    web.post("/v1/queues/q/batches", "[" * 10**6, headers={"Content-Type": "application/json"}, status=400)
    web.post("/v1/queues/q/batches", "", status=400)
    web.post("/v1/queues/q/batches", "\n" * (10**6 + 1), status=413)
    assert taken(bag) == ["a", "", "b", "two\nlines", "é"]


def test_a_put_takes_its_options_from_the_query_and_refuses_others_by_name(bag):
    web = serve_web(bag)
    web.post(TASKS, "plain")
    web.post(TASKS + "?priority=5", "urgent")
    web.post(TASKS + "?at=+1h", "later")
    for query, field in [("priorty=1", "priorty"), ("priority=high", "priority"), ("at=noon", "at")]:
        assert web.post(f"{TASKS}?{query}", "bad", status=400).json["field"] == field
    web.post("/v1/queues/a%0Ab/tasks", "bad", status=400)
    web.post("/v1/queues/a%2Fb%20c/tasks", "odd")
    assert (taken(bag), taken(bag, "a/b c")) == (["urgent", "plain"], ["odd"])
    assert bag.queues()["q"]["delayed"] == 1


def test_an_idempotency_key_holds_across_gateways_and_belongs_to_its_token(bag):
    web = serve_web(bag)
    other_token = new_token(bag, "put:q")
    other = Web(start_gateway(bag), web.token)
    key = {"Idempotency-Key": "order-1"}
    assert web.post(TASKS, "tea", headers=key).json == other.post(TASKS, "tea", headers=key).json
    web.post(TASKS, "jam", headers=key, status=409)
    web.post(TASKS, "ink", headers=key, token=other_token)
    assert taken(bag) == ["tea", "ink"]


def test_a_token_is_needed_and_reaches_only_its_scopes(bag):
    web = serve_web(bag)
    assert web.post(TASKS, "x", token=None, status=401).headers["WWW-Authenticate"] == "Bearer"
    web.post(TASKS, "x", token="tb_guess", status=401)
    narrow, wide, reader = new_token(bag, "put:q"), new_token(bag, "put:*"), new_token(bag, "read", "take:q")
    web.post(TASKS, "narrow", token=narrow)
    web.post(TASKS, "wide", token=wide)
    assert "put:q2" in web.post("/v1/queues/q2/tasks", "x", token=narrow, status=403).json["detail"]
    web.post(TASKS, "x", token=reader, status=403)
    web.post("/v1/queues/Shop.durable/tasks", "a remote call", token=wide, status=403)
    assert list(bag.queues()) == ["q"] and taken(bag) == ["narrow", "wide"]
    assert "is not a scope" in bag("token", "create", "--scope", "put", status=2).stderr


def test_a_token_is_not_stored_and_stops_working_when_revoked_or_expired(bag):
    web = serve_web(bag)
    token = new_token(bag, "put:q", options=["--name", "shop"])
    web.post(TASKS, "x", token=token)
    assert token not in bag("token", "list").stdout
    assert not any(token.encode() in file.read_bytes() for file in bag.directory.iterdir() if file.is_file())
    bag("token", "revoke", "shop")
    until(lambda: web.post(TASKS, "x", token=token, status=None).status == 401, "the gateway to hear of it")
    stale = new_token(bag, "put:q", options=["--expires", "2020-01-01T00:00:00Z"])
    assert "expired" in web.post(TASKS, "x", token=stale, status=401).json["detail"]


@pytest.mark.parametrize("size", [1, 2**20])
def test_a_new_token_works_before_the_gateway_has_heard_of_it(bag, size):
    bag.server()
    web = Web(start_gateway(bag))
    web.process.signal(signal.SIGSTOP)
    web.token = new_token(bag, "put:q")
    client = dial(web, head(web, f"Content-Length: {size}", "Connection: close") + "x")
    web.process.signal(signal.SIGCONT)
    client.sendall(b"x" * (size - 1))
    assert rest_of(client).startswith("HTTP/1.1 201")


def test_a_token_that_was_revoked_while_the_bag_was_away_puts_nothing(bag):
    token = new_token(bag, "put:q", options=["--name", "shop"])
    server = bag.server()
    web = Web(start_gateway(bag), token)
    web.process.signal(signal.SIGSTOP)
    server.kill()
    bag("token", "revoke", "shop")
    bag.server()
    waiting = web.send("POST", TASKS, "x")
    web.process.signal(signal.SIGCONT)
    assert waiting.getresponse().status in (401, 503)
    assert not bag.queues()


def test_all_settings_can_come_from_the_environment_and_tokens_from_a_file(bag):
    bag.server()
    env = {"TASKBAG_HTTP": "127.0.0.1:0", "TASKBAG_TOKENS": "tokens.jsonl"}
    made = json.loads(bag("token", "create", "--scope", "put:q", "--json", env=env).stdout)
    gateway = bag.start("gateway", env=env)
    gateway.await_stderr("taskbag: ready")
    web = Web(gateway, made["token"])
    web.post(TASKS, "x")
    bag("token", "revoke", made["id"], env=env)
    until(lambda: web.post(TASKS, "x", status=None).status == 401, "the file to be read again")


def test_without_its_bag_a_gateway_says_503_and_then_recovers(bag):
    token = new_token(bag, "put:q")
    server = bag.server()
    web = Web(start_gateway(bag), token)
    web.get("/healthz", token=None)
    server.kill()
    until(lambda: web.get("/healthz", token=None, status=None).status == 503, "the health check to fail")
    assert web.post(TASKS, "lost", status=503).headers["Retry-After"]
    bag.server()
    until(lambda: web.get("/healthz", token=None, status=None).status == 200, "the health check to pass")
    web.post(TASKS, "kept")
    assert taken(bag) == ["kept"]


def test_a_full_bag_is_429(bag):
    web = serve_web(bag, "--capacity", "1M")
    assert web.post(TASKS, "x" * 2**21, status=429).headers["Retry-After"]
    web.post(TASKS, "small")


def test_a_gateway_that_is_stopped_answers_what_it_has_taken(bag):
    token = new_token(bag, "put:q")
    server = bag.server()
    web = Web(start_gateway(bag), token)
    client = dial(web, head(web, "Content-Length: 4", "Expect: 100-continue"))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    web.process.signal(signal.SIGTERM)
    client.sendall(b"last")
    assert rest_of(client).startswith("HTTP/1.1 201")
    assert web.process.wait() == 0 and server.stop() == 0


def test_pipelined_chunked_and_dribbled_requests_are_answered_in_order(bag):
    web = serve_web(bag)
    text = (head(web, "Content-Length: 3") + "one"
            + head(web, "Transfer-Encoding: chunked") + "1\r\nt\r\n2\r\nwo\r\n0\r\n\r\n"
            + "HEAD /healthz HTTP/1.1\r\n\r\n" + head(web, "Content-Length: 5", "Connection: close") + "three")
    for pieces in ([text], text):
        client = dial(web)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            client.sendall(piece.encode())
        answers = rest_of(client)
        assert [part[:3] for part in answers.split("HTTP/1.1 ")[1:]] == ["201", "201", "200", "201"]
        assert "ok" not in answers and taken(bag) == ["one", "two", "three"]


def test_a_client_may_close_its_side_once_it_has_asked(bag):
    web = serve_web(bag)
    client = dial(web, head(web, "Content-Length: 1") + "x")
    client.shutdown(socket.SHUT_WR)
    assert rest_of(client).startswith("HTTP/1.1 201")
    for query, words in ("", '"payload": "x"'), ("?wait=50s", "must keep its side"):
        client = dial(web, head(web, path="/v1/queues/q/leases" + query))
        client.shutdown(socket.SHUT_WR)
        assert words in rest_of(client)


@pytest.mark.parametrize("lines, body, status", [
    (["X-Padding: " + "x" * 17000], "", 431),
    (["Content-Length: 16777217"], "", 413),
    (["Transfer-Encoding: chunked"], "1000001\r\n", 413),
    (["Content-Length: 1", "Content-Length: 2"], "xx", 400),
    (["Content-Length: 1", "Transfer-Encoding: chunked"], "0\r\n\r\n", 400),
    (["Transfer-Encoding: gzip"], "", 415),
    (["Content-Length: 1", "Content-Encoding: gzip"], "x", 415),
    (["No colon"], "", 400),
    (["Content-Length: 5"], "slow", 408),
], ids=["head", "body", "chunk", "two lengths", "length and chunks", "coding", "gzip", "garbage", "slow"])
def test_a_request_past_a_limit_gets_a_problem_and_stores_nothing(bag, lines, body, status):
    web = serve_web(bag)
    answer = rest_of(dial(web, head(web, *lines) + body))
    assert answer.startswith(f"HTTP/1.1 {status}") and "application/problem+json" in answer
    assert json.loads(answer.split("\r\n\r\n")[1])["status"] == status
    assert bag.queues() == {}


def test_a_stranger_is_refused_before_its_body_is_read(bag):
    web = serve_web(bag)
    web.token = "tb_guess"
    assert rest_of(dial(web, head(web, "Content-Length: 16000000"))).startswith("HTTP/1.1 401")


def test_unknown_paths_and_methods_are_problems(bag):
    web = serve_web(bag)
    assert rest_of(dial(web, "GET /v2 HTTP/1.0\r\n\r\n")).startswith("HTTP/1.1 404")
    assert "Allow: POST" in rest_of(dial(web, "PUT /v1/queues/q/batches HTTP/1.0\r\n\r\n"))


def test_past_the_limit_of_connections_idle_ones_make_way(bag):
    token = new_token(bag, "put:q")
    bag.server()
    web = Web(start_gateway(bag, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))), token)
    idle = [dial(web) for _ in range(300)]
    until(lambda: web.post(TASKS, "x", status=None).status == 201, "room")
    for client in idle:
        client.close()


def test_https_and_no_plain_http_beyond_loopback_unless_asked(bag):
    assert "--plain-http" in bag("gateway", "--http", "0.0.0.0:0", status=2).stderr
    assert "no such file" in bag("server", "--http", "127.0.0.1:0", "--tls-cert", "cert.pem", status=2).stderr
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem",
                    "-out", "cert.pem"], cwd=bag.cwd, check=True, capture_output=True)
    web = serve_web(bag, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert web.url.startswith("https://")
    with pytest.raises(OSError):
        web.post(TASKS, "plain")
    web.tls = ssl.create_default_context(cafile=bag / "cert.pem")
    web.post(TASKS, "x" * 3_000_000)
    client = web.tls.wrap_socket(dial(web), server_hostname="127.0.0.1")
    client.sendall((head(web, "Content-Length: 1") + "x").encode())
    socket.socket.shutdown(client, socket.SHUT_WR)  # Beneath TLS, which is not told.
    assert client.recv(100).startswith(b"HTTP/1.1 201")
    client.close()
    assert [len(task) for task in taken(bag)] == [3_000_000, 1]
