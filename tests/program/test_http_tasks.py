"""Tasks that make an HTTP call."""
import gzip
import json
import subprocess
from email.utils import formatdate
from pathlib import Path

import pytest
from harness import TASKBAG, until
from site_mock import HANG_UP, Site

MB = 1 << 20


def call(bag, url, *options, **more):
    """Runs one call, and returns its result."""
    done = bag("run", "--url", url, *options, status=None, **more)
    [result] = bag.results("http")
    assert done.returncode == (result["state"] != "ok"), done.stderr
    return result


def test_a_step_makes_its_call_and_the_reply_is_its_result(site, any_bag):
    site.answer = lambda request: (201, {"X-Id": "7", "x-id": "8", "Set-Cookie": "session=1"}, "made\n")
    any_bag.write("flow.yaml", f"""
params: {{name: ['a "b" & $c']}}
steps:
  send:
    for_each: name
    outputs: replies/made.txt
    http:
      method: PUT
      url: {site.url}/x/{{name}}?q={{name}}
      headers: {{Content-Type: application/json, Authorization: "Bearer ${{TOKEN}}", X-Name: "{{name}}"}}
      body: '{{"name": "{{name}}"}}'
  show:
    inputs: replies/made.txt
    run: tr a-z A-Z < {{inputs}}
""")
    assert any_bag("run", "flow.yaml", "--env", "TOKEN", env={"TOKEN": "t0k"}).stdout == "MADE\n"
    [request] = site.requests
    assert (request.method, request.path) == ("PUT", "/x/a%20%22b%22%20%26%20%24c?q=a%20%22b%22%20%26%20%24c")
    assert json.loads(request.body) == {"name": request.headers["X-Name"]} == {"name": 'a "b" & $c'}
    assert request.headers["Authorization"] == "Bearer t0k"
    result = any_bag.results("flow")[0]
    reply = result["reply"]
    assert (result["exit"], reply["status"], reply["body"], reply["headers"]["x-id"]) == (None, 201, "made\n", "7, 8")
    assert "set-cookie" not in reply["headers"]


def test_a_sweep_makes_a_call_for_each_row(site, any_bag):
    site.answer = lambda request: (200, {}, request.path + "\n")
    urls = "".join(f"{site.url}/{number}?a=b\n" for number in range(3))
    assert any_bag("run", "--lines", "-", "-k", "--url", "{}", input=urls).stdout == "/0?a=b\n/1?a=b\n/2?a=b\n"
    assert any_bag("log", "http", 2).stdout == "/1?a=b\n"


def test_a_task_can_add_calls(site, bag):
    bag("run", "--name", "grow", "--", TASKBAG, "add", "--range", "1..2", "--url", site.url + "/{}")
    assert sorted(request.path for request in site.requests) == ["/1", "/2"]


@pytest.mark.parametrize("options, method, body", [
    (["--body", "x"], "POST", b"x"), (["--method", "POST"], "POST", b""), (["--method", "HEAD"], "HEAD", b"")])
def test_methods(site, bag, options, method, body):
    assert call(bag, site.url, *options)["state"] == "ok"
    assert [(r.method, r.body, r.headers["Content-Type"]) for r in site.requests] == [(method, body, None)]


@pytest.mark.parametrize("answer", [
    HANG_UP, (408, {}, ""), (429, {}, ""), (503, {}, ""), (200, {"Content-Length": 9}, "cut")])
def test_a_failure_that_may_pass_is_retried(site, bag, answer):
    site.first(answer)
    result = call(bag, site.url, "--retries", 1)
    assert (result["state"], result["attempts"], result["reply"]["body"]) == ("ok", 2, "fine\n")


@pytest.mark.parametrize("status", [304, 400, 403, 404])
def test_another_status_fails_at_once(site, bag, status):
    site.answer = lambda request: (status, {"x-ratelimit-remaining": 3, "x-ratelimit-reset": 1}, "")
    result = call(bag, site.url, "--retries", 3)
    assert (result["attempts"], result["cause"], result["reply"]["status"]) == (1, f"HTTP status {status}", status)


@pytest.mark.parametrize("status, headers", [
    (429, lambda until: {"Retry-After": 2}),
    (503, lambda until: {"Retry-After": formatdate(until, usegmt=True)}),
    (403, lambda until: {"x-ratelimit-remaining": 0, "x-ratelimit-reset": until}),
])
def test_a_retry_is_no_sooner_than_the_other_end_asks(site, bag, status, headers):
    site.first(lambda request: (status, headers(int(request.time) + 2), ""))
    assert call(bag, site.url, "--retries", 1)["state"] == "ok"
    assert site.requests[1].time >= int(site.requests[0].time) + 2


@pytest.mark.parametrize("status", [403, 429])
def test_a_secondary_rate_limit_that_names_no_time_is_waited_out(site, bag, status):
    site.answer = lambda request: (status, {}, '{"message": "You have exceeded a secondary rate limit."}')
    bag.server()
    bag.worker("w")
    bag("submit", "--url", site.url, "--retries", 1)
    until(lambda: site.requests and bag.job("http")["waiting"] == 1, "the first attempt")
    bag("wait", "http", "--timeout", "1s", status=1)
    assert len(site.requests) == 1 and bag.job("http")["waiting"] == 1


def test_a_call_ends_with_its_timeout_or_a_cancel(site, bag):
    site.answer = site.stall
    assert call(bag, site.url, "--timeout", "200ms")["state"] == "timed_out"
    run = bag.start("run", "--name", "slow", "--url", site.url + "/slow", "--header", "X-Key: ${K}", env={"K": "k3y"})
    until(lambda: any(request.path == "/slow" for request in site.requests))
    guardian, = subprocess.check_output(["pgrep", "-P", str(run.pid)], text=True).split()
    caller, = subprocess.check_output(["pgrep", "-P", guardian], text=True).split()
    assert Path(f"/proc/{caller}/cmdline").read_bytes() == b"taskbag-http\0"
    assert "libcurl" not in Path(f"/proc/{run.pid}/maps").read_text() + Path(f"/proc/{guardian}/maps").read_text()
    bag("cancel", "slow")
    assert run.wait() == 1 and not Path(f"/proc/{caller}").exists()


def test_a_reply_has_a_limit_once_unpacked(site, bag):
    site.answer = lambda request: (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * int(request.path[1:])))
    assert len(call(bag, f"{site.url}/{4 * MB}")["reply"]["body"]) == 4 * MB
    result = call(bag, f"{site.url}/{4 * MB + 1}", "--retries", 2)
    assert (result["state"], result["attempts"]) == ("failed", 1) and "at most 4M" in result["cause"]


def test_large_binary_replies_are_archived_and_come_back(site, bag):
    site.answer = lambda request: (200, {}, b"\xff" * MB + request.path.encode())
    bag("run", "--json", "--range", "1..4", "--url", site.url + "/{}")
    bodies = [bytes.fromhex(result["reply"]["body"]["hex"]) for result in bag.results("http")]
    assert bodies == [b"\xff" * MB + f"/{number}".encode() for number in range(1, 5)]


def test_headers_follow_a_redirect_only_within_their_origin(site, bag):
    with Site() as other:
        site.first((302, {"Location": "/near"}, ""), (302, {"Location": other.url + "/far"}, ""))
        assert call(bag, site.url, "--header", "X-Key: k")["state"] == "ok"
        assert [request.headers["X-Key"] for request in site.requests + other.requests] == ["k", "k", None]
        for status, place, options in [(307, other.url, ["--body", "b"]), (302, (bag / "f").as_uri(), [])]:
            site.first((status, {"Location": place}, ""))
            assert "not followed" in call(bag, site.url, *options)["cause"]
        assert len(other.requests) == 1
    site.answer = lambda request: (302, {"Location": "/again"}, "")
    assert call(bag, site.url)["reply"]["status"] == 302


def test_certificates_are_verified(site, bag):
    def certify(name):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
                        f"subjectAltName={name}", "-keyout", "-"], stdout=(bag / name).open("w"), check=True)
        return bag / name

    right, wrong = certify("IP:127.0.0.1"), certify("DNS:other.invalid")
    with Site(right) as secure, Site(wrong) as misnamed:
        assert "certificate" in call(bag, secure.url)["cause"]
        assert "subject name" in call(bag, misnamed.url, "--env", f"SSL_CERT_FILE={wrong}")["cause"]
        assert secure.requests == misnamed.requests == []
        assert call(bag, secure.url, "--env", f"SSL_CERT_FILE={right}")["state"] == "ok"
        secure.first((302, {"Location": site.url}, ""))
        assert "not followed" in call(bag, secure.url, "--env", f"SSL_CERT_FILE={right}")["cause"]


@pytest.mark.parametrize("options, message", [
    (["--url", "file:///dev/null"], "must start with http"),
    (["--url", "http:///x"], "no host"),
    (["--url", "URL/a\r\nb"], "control character"),
    (["--url", "http://me:s3cret@127.0.0.1:0/"], "Authorization header"),
    (["--url", "URL", "--method", "GET /\r\n"], "method"),
    (["--url", "URL", "--header", "A: s3cret\r\nB: c"], "header A has a line break"),
    (["--url", "URL", "--header", "Bearer s3cret"], "Name: value"),
    (["--url", "URL", "--header", "Content-Length: 1"], "follows from the body"),
    (["--url", "URL", "--", "true"], "place of a program"),
    (["--header", "A: b", "--", "true"], "needs --url"),
    (["--webhook", "ftp://127.0.0.1:0/", "--", "true"], "--webhook: The URL"),
    (["--webhook-header", "A: b", "--", "true"], "needs --webhook"),
])
def test_a_bad_call_is_refused_before_anything_runs(site, bag, options, message):
    stderr = bag("run", *(option.replace("URL", site.url) for option in options), status=2).stderr
    assert message in stderr and "s3cret" not in stderr
    assert not bag.directory.exists()


@pytest.mark.parametrize("step, message", [
    ("{http: {ulr: x}}", 'Did you mean "url"?'),
    ("{http: {body: x}}", "has no URL"),
    ("{http: x, run: y}", "has both"),
    ("{http: 'ftp://127.0.0.1:0'}", "line 2: Task a: The URL"),
    ("{http: 'http://127.0.0.1:0', outputs: [x, y]}", "one output"),
])
def test_a_bad_step_is_refused(bag, step, message):
    assert message in bag("run", bag.write("flow.yaml", f"steps:\n  a: {step}\n"), status=2).stderr


def test_a_variable_that_is_missing_or_breaks_its_line_stops_the_call(site, bag):
    assert "--env KEY" in call(bag, site.url, "--header", "X-Key: ${KEY}")["cause"]
    assert "line break" in call(bag, site.url, "--header", "X-Key: ${KEY}", env={"KEY": "a\r\nB: c"})["cause"]
    assert site.requests == []


def test_no_command_gives_back_a_header(site, bag):
    site.answer = lambda request: (400, {}, "bad field")
    bag.write("flow.yaml", f"""
webhook: {{url: "{site.url}", headers: {{X-Key: s3cret}}}}
steps:
  a: {{http: {{url: "{site.url}", headers: {{X-Key: s3cret}}}}}}
""")
    said = ""
    for command in [
            "run flow.yaml", "run flow.yaml --dry-run", "inspect flow.yaml", "results flow", "why flow", "why flow a",
            "status", "why webhook:1 1", "results webhook:1", "export flow --format wfformat",
            "export flow --format perfetto", "inspect flow.yaml --dot"]:
        for more in ([], ["--json"])[:1 if "--format" in command or "--dot" in command else 2]:
            done = bag(*command.split(), *more, status=None)
            assert done.returncode in (0, 1), done.stderr
            said += done.stdout + done.stderr
    assert f"GET {site.url}" in said and "| bad field" in said and "s3cret" not in said


@pytest.mark.parametrize("change", [["--header", "A: b"], ["--body", "x"], ["--method", "DELETE"]])
def test_resume_repeats_only_a_call_that_has_changed(site, bag, change):
    call(bag, site.url)
    kept = call(bag, site.url, "--resume")
    assert (kept["kept"], kept["reply"]["body"], len(site.requests)) == (True, "fine\n", 1)
    assert not call(bag, site.url, "--resume", *change)["kept"]


def test_a_step_with_an_output_runs_again_when_its_url_changes(site, bag):
    for path in "aab":
        bag("run", bag.write("flow.yaml", f"steps:\n  get: {{http: '{site.url}/{path}', outputs: page}}\n"))
    assert [request.path for request in site.requests] == ["/a", "/b"]
