"""The dashboard in a real Chromium, the overview of a job, and `taskbag dashboard`."""
import json
import re
import shutil
import signal
from types import SimpleNamespace

import pytest

from browser import Browser
from harness import await_file, free_ports, shared, until
from web import Web, new_token, serve_web

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
DIAMOND = """
params: {n: 1..%d}
steps:
  last: {after: [left, right], run: "true"}
  left: {for_each: n, after: first, run: [test, "{n}", "!=", "2"]}
  right: {after: first, run: "true"}
  first: {run: "true"}
"""


class Dashboard(Web):
    def __init__(self, bag, *args):
        process = bag.start("dashboard", *args)
        process.await_stderr("taskbag: ready")
        self.link = process.stdout.strip()
        url, token = self.link.split("/#token=")
        super().__init__(SimpleNamespace(stderr=url), token)
        self.process = process


@pytest.fixture
def browser(bag):
    """Its pages must load nothing from elsewhere, and log no error that the test has not taken away."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    browser = Browser(bag)
    try:
        yield browser
        print(*browser.texts("body"))  # Shown if the test failed.
        assert browser.errors == []
        assert len({re.match(r"http://127\.0\.0\.1:\d+/", url)[0] for url in browser.requests}) == 1
    finally:
        browser.close()


def show(browser, bag, *args):
    dashboard = Dashboard(bag, *args)
    browser.open(dashboard.link)
    browser.await_text("Live", ".status")
    return dashboard


def go(browser, path):
    browser.evaluate(f"location.hash = {json.dumps('#/' + path)}")


def allow_failed_requests(browser):
    browser.errors = [error for error in browser.errors if error.get("source") != "network"]


def test_a_plain_run_is_followed_live_from_before_its_start_until_after_its_end(bag, browser):
    dashboard = show(browser, bag)
    assert dashboard.token not in browser.evaluate("location.href + document.cookie + JSON.stringify(localStorage)")
    browser.await_text("No jobs here")
    run = bag.start("run", "--name", "gated", "-j", 1, "--range", "1..3", "--shell", "--", await_file("go{}"))
    browser.await_text("1 running, 2 waiting", "tbody tr")
    browser.await_text("100%", "tbody tr")
    browser.click("workers")
    browser.await_text("1 of 1 core in use")
    go(browser, "jobs/gated")
    browser.await_count(".graph rect.running", 1)
    bag.write("go1", "")
    browser.await_count(".graph rect.ok", 1)
    browser.await_count(".timeline rect", 2)
    bag.write("go2", "")
    bag.write("go3", "")
    assert run.wait() == 0
    browser.await_text("3 ok", ".legend")
    browser.await_count(".timeline rect.ok", 3)
    assert sum(url.split("#")[0] == dashboard.url + "/" for url in browser.requests) == 1
    assert not any(dashboard.token in url.split("#")[0] for url in browser.requests)


def test_an_idle_page_asks_for_nothing(bag, browser):
    bag.server()
    bag("submit", "--name", "stuck", "--", "true")
    show(browser, bag)
    browser.await_text("worker", "tbody .warning")

    def is_quiet_while_its_clock_moves():
        before = len(browser.requests)
        for _ in range(3):
            shown = browser.texts("tbody")
            until(lambda: browser.texts("tbody") != shown, "the clock")
        return len(browser.requests) == before

    until(is_quiet_while_its_clock_moves)


def test_a_dashboard_that_starts_during_a_run_outlasts_it_and_says_how_to_retry(bag, browser):
    run = bag.start("run", "--name", "late", "--shell", "--", f"touch started; {await_file('go')}; echo oh no; exit 3")
    until((bag / "started").exists)
    show(browser, bag)
    browser.click("failures")
    browser.await_text("No failures")
    bag.write("go", "")
    assert run.wait() == 1
    browser.await_text("oh no", ".log")
    browser.await_text("No server runs here. To retry, type taskbag retry 1")
    assert browser.texts("main button") == []
    bag.server()
    browser.await_text("Retry 1 task", "main button")


def test_a_failure_is_retried_and_a_job_is_cancelled_by_keyboard(bag, browser):
    bag.server()
    bag("submit", "--name", "flaky", "--range", "1..3", "--shell", "--", "test {} != 2 || cat mended")
    worker = bag.worker("w")
    show(browser, bag)
    browser.click("failures")
    browser.await_text("mended: No such file", ".log")
    bag.write("mended", "")
    browser.click("Retry 1 task")
    browser.await_text("No failures")
    bag("wait", "flaky")

    worker.stop()
    bag("submit", "--name", "unwanted", "--", "true")
    go(browser, "jobs/unwanted")
    browser.await_text("worker", ".summary .warning")
    browser.press("Tab")
    assert browser.texts(":focus") == ["Cancel job"]
    browser.press("Enter")
    browser.await_text("Yes, cancel 1 task", ":focus")
    assert bag.job("unwanted")["waiting"] == 1
    browser.press("Enter")
    browser.await_text("1 cancelled", ".legend")
    browser.click("Retry 1 task")
    browser.await_text("worker", ".summary .warning")


def test_names_parameters_and_output_stay_text(bag, browser):
    bag.server()
    bag.worker(MARKUP)
    flow = {"params": {"n": [MARKUP + "/../?#%"]}, "steps": {"s": {"for_each": "n", "run": "echo {n} >&2; exit 1"}}}
    bag("run", "--name", MARKUP, bag.write("flow.yaml", json.dumps(flow)), status=1)
    bag("put", MARKUP, input="x\n")
    show(browser, bag)
    for path, places in [("jobs", ["tbody"]), ("failures", ["h2", ".log"]), ("queues", ["tbody"]),
                         ("workers", ["tbody"]),
                         ("jobs/1?task=0", ["h1", ".graph title", ".log", "#task h2", "tbody"])]:
        go(browser, path)
        for place in places:
            browser.await_text(MARKUP, f"main[data-key='{path.split('?')[0]}'] {place}")
        assert browser.texts("img, b") == []
        browser.resize(360, 700)
        assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        browser.resize(1200, 800)


def test_a_token_can_be_pasted_and_one_that_reads_gets_no_buttons(bag, browser):
    web = serve_web(bag)
    bag("submit", "--name", "waits", "--", "true")
    browser.open(web.url + "/#/jobs/waits")
    browser.await_text("taskbag token create --scope read")
    browser.enter(new_token(bag, "put:q"))
    browser.await_text("scope", "[role=alert]")
    browser.enter(new_token(bag, "read"))
    browser.await_text("Live, read only", ".status")
    browser.await_text("1 waiting", ".legend")
    assert browser.texts("main button") == []
    browser.click("Sign out")
    browser.await_text("Sign in", "h1")
    assert browser.evaluate("sessionStorage.length") == 0
    allow_failed_requests(browser)


@pytest.mark.parametrize("has_own_gateway", [True, False])
def test_a_lost_connection_is_shown_and_recovered_from(bag, browser, has_own_gateway):
    token, address = new_token(bag, "read"), f"127.0.0.1:{free_ports(1)[0]}"
    options = ["--http", address] if has_own_gateway else []
    server = bag.server(*options)
    if not has_own_gateway:
        bag.start("gateway", "--http", address).await_stderr("taskbag: ready")
    browser.open(f"http://{address}/#token={token}")
    browser.await_text("No jobs here")
    server.kill()
    browser.await_text("The connection is lost", ".banner")
    bag("run", "--name", "meanwhile", "--", "true")
    bag.server(*options)
    browser.await_text("meanwhile", "tbody")
    browser.await_count(".banner", 0)
    allow_failed_requests(browser)


def test_queues_show_depth_and_rate_a_page_at_a_time(bag, browser):
    web = serve_web(bag)
    for number in range(60):
        web.post(f"/v1/queues/q{number:02}/tasks", "x")
    show(browser, bag)
    browser.click("queues")
    browser.await_count("tbody tr", 50)

    def first_row():
        return browser.texts("tbody tr:first-child td")

    def rises_with_puts():
        web.post("/v1/queues/q00/tasks", "x")
        return first_row()[6] != "0"

    until(rises_with_puts)
    until(lambda: first_row()[2:8] == [f"{bag.queues()['q00']['ready']:,}", "0", "0", "0", "0", "0"])
    browser.click("Next queues")
    browser.await_count("tbody tr", 10)


def test_large_jobs_get_stages_a_sample_and_a_small_page(bag, browser):
    bag.server()
    bag("submit", "--name", "huge", "--range", "1..1000000", "--at", "+1h", "--", "true", "{}")
    bag.worker("w")
    bag("run", bag.write("wide.yaml", DIAMOND % 1200), status=1)
    show(browser, bag)
    browser.click("wide")
    browser.await_text("1,203 tasks, grouped into 4 stages")
    browser.await_text("left: 1,199 ok, 1 failed", ".stage title")
    browser.await_text("A sample of 241 tasks: one in 5")
    browser.click("failed", ".filters a")
    browser.await_count("tbody tr", 1)
    go(browser, "jobs/huge")
    browser.await_text("A sample of 300 tasks: one in 3,334")
    browser.click("Next tasks")
    browser.await_text("26", "tbody tr:first-child a")
    assert len(browser.texts("body *")) < 2000 and len(browser.requests) < 100


def test_the_roles_of_a_clusters_nodes_are_followed(bag, cluster, browser):
    cluster.init().start()
    show(browser, bag, "--access", cluster.root / "access.json")
    browser.click("nodes")

    def roles():
        return dict(row.split()[:2] for row in browser.texts("tbody tr"))

    until(lambda: sorted(roles().values()) == ["follower", "follower", "leader"])
    leader = cluster.leader()
    cluster.kill(leader)
    until(lambda: roles().get(leader) == "down" and "leader" in roles().values())
    allow_failed_requests(browser)


def test_the_pages_need_no_token_and_forbid_everything_foreign(bag):
    web = serve_web(bag)
    for path, kind in [("/", "text/html"), ("/web/main.js", "text/javascript"), ("/web/style.css", "text/css")]:
        headers = web.get(path, token=None).headers
        assert headers.get_content_type() == kind and headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
    web.get("/web/tsconfig.json", status=404)
    web.get("/v1/dashboard", token=None, status=401)
    web.get("/v1/jobs/1/overview", token=new_token(bag, "put:q"), status=403)
    web.get("/v1/jobs/1/overview", status=404)


def test_an_overview_has_levels_although_parents_come_late(bag):
    bag("run", bag.write("small.yaml", DIAMOND % 2), status=1)
    overview = Dashboard(bag).get("/v1/jobs/small/overview").json
    tasks, stages = overview["tasks"], overview["stages"]
    assert {task["task"]: (task["level"], task["state"]) for task in tasks} == {
        "first": (0, "ok"), "left[n=1]": (1, "ok"), "left[n=2]": (1, "failed"), "right": (1, "ok"),
        "last": (2, "blocked")}
    assert {stage["name"]: sorted(stages[parent]["name"] for parent in stage["parents"]) for stage in stages} == {
        "first": [], "left": ["first"], "right": ["first"], "last": ["left", "right"]}


def test_an_overview_of_a_long_chain_of_unlike_steps_stays_small(bag):
    names = [f"s{number}x" for number in range(5000)]
    steps = {name: {"run": "true", "after": parent} for name, parent in zip(names, names[1:])}
    bag("submit", bag.write("chain.yaml", json.dumps({"steps": steps | {names[-1]: {"run": "true"}}})))
    overview = Dashboard(bag).get("/v1/jobs/chain/overview").json
    assert sum(stage["waiting"] for stage in overview["stages"]) == overview["covered"] == 5000
    assert max(stage["last_level"] for stage in overview["stages"]) == 4999


def test_tasks_with_only_numbers_for_names_are_grouped_by_level(bag):
    bag("run", "--name", "m", "--replay", 0, shared("workflows/dax2/Montage_1000.xml"))
    stages = Dashboard(bag).get("/v1/jobs/m/overview").json["stages"]
    assert sorted((stage["first_level"], stage["ok"]) for stage in stages) == list(
        enumerate([166, 662, 1, 1, 166, 1, 1, 1, 1]))


def test_the_link_lives_only_in_its_process(bag):
    first, second = Dashboard(bag), Dashboard(bag, "--read-only")
    assert first.get("/v1/dashboard").json == {"may_control": True, "has_server": False}
    assert not second.get("/v1/dashboard").json["may_control"]
    first.post("/v1/jobs", json={"command": "true", "directory": "/"}, status=403)
    second.get("/v1/dashboard", token=first.token, status=401)
    assert bag.json("token", "list")["tokens"] == []
    for dashboard in (first, second):
        dashboard.process.signal(signal.SIGINT)
        assert dashboard.process.wait() == 0
    assert not (bag.directory / "host").is_symlink()


def test_later_commands_work_as_they_do_without_it(bag):
    dashboard = Dashboard(bag)

    def names():
        return [job["name"] for job in dashboard.get("/v1/jobs", status=None).json.get("jobs", [])]

    bag("run", "--name", "shared", "--share", "fifo", "--", "true")
    until(lambda: names() == ["shared"])
    bag.directory.rename(bag / "old")
    bag("run", "--name", "afresh", "--", "true")
    until(lambda: names() == ["afresh"])
    run = bag.start("run", "--name", "outlasts", "--shell", "--", await_file("go"))
    until(lambda: "outlasts" in names())
    assert dashboard.process.stop() == 0
    bag.write("go", "")
    assert run.wait() == 0


def test_it_prints_no_link_that_could_not_work(bag):
    assert "--plain-http" in bag("dashboard", "--http", "0.0.0.0:0", status=2).stderr
    assert bag("dashboard", "--access", "absent.json", status=None).returncode in (2, 3)
    bag("run", "--", "true")
    (bag.directory / "host").symlink_to("elsewhere")
    done = bag("dashboard", status=2)
    assert "open on the host elsewhere" in done.stderr and done.stdout == ""
