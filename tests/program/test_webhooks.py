"""The call that tells of a job's end."""
import json

from harness import await_file, until
from site_mock import HANG_UP


def told(site):
    return [json.loads(request.body) for request in site.requests]


def test_the_summary_is_posted_when_a_job_ends(site, any_bag):
    site.first((503, {}, ""))
    any_bag("run", "--range", "1..2", "--webhook", site.url, "--webhook-header", "X-Key: ${KEY}", "--env", "KEY=k",
            "--", "true")
    any_bag("wait", "webhook:1")
    first, second = site.requests
    assert told(site) == [any_bag.job("true")] * 2 and any_bag.job("true")["total"] == 2
    assert (second.method, second.headers["X-Key"], second.headers["Content-Type"]) == ("POST", "k", "application/json")
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
    assert "webhook was delivered" in any_bag("why", "true").stdout


def test_it_is_posted_again_after_a_retry(site, bag):
    bag("run", bag.write("flow.yaml", f"webhook: {site.url}\nsteps:\n  a: {{run: test -e ready}}\n"), status=1)
    bag.write("ready", "")
    bag("retry", "flow")
    assert [(job["ok"], job["failed"]) for job in told(site)] == [(0, 1), (1, 0)]
    assert len({request.headers["Idempotency-Key"] for request in site.requests}) == 2


def test_a_refused_webhook_is_reported_and_changes_no_exit_status(site, bag):
    site.first((404, {}, ""))
    assert "not delivered (HTTP status 404)" in bag("run", "-q", "--webhook", site.url, "--", "true").stderr
    bag("retry", "webhook:1")
    assert [job["ok"] for job in told(site)] == [1, 1]


def test_jobs_that_are_cancelled_expired_or_empty_have_ended_too(site, bag):
    bag("submit", "--name", "expired", "--expires", "+1s", "--webhook", site.url, "--", "true")
    bag("submit", "--name", "cancelled", "--webhook", site.url, "--", "true")
    bag("submit", "--name", "empty", "--webhook", site.url, "--lines", "-", "--", "true", input="")
    bag("cancel", "cancelled")
    bag("forget", "cancelled")
    until(lambda: bag.job("expired")["ended"])
    bag.server()
    bag.worker("w")
    bag("wait", "webhook:1", "webhook:2", "webhook:3")
    assert sorted((job["name"], job["cancelled"]) for job in told(site)) == [
        ("cancelled", 1), ("empty", 0), ("expired", 1)]


def test_an_interrupted_run_still_delivers(site, bag):
    run = bag.start("run", "--name", "a", "-j", 1, "--range", "1..2", "--webhook", site.url, "--shell", "--",
                    "touch begun; " + await_file("go"))
    until((bag / "begun").exists)
    run.interrupt()
    until(lambda: bag.job("a")["cancelled"] == 1)
    bag.write("go", "")
    run.wait()
    assert [(job["ok"], job["cancelled"]) for job in told(site)] == [(1, 1)]


def test_a_webhook_outlives_its_run(site, bag):
    site.first(site.stall)
    run = bag.start("run", "--webhook", site.url, "--", "true")
    until(lambda: site.requests)
    run.kill()
    assert "has yet to be delivered" in bag("why", "true").stdout
    bag("retry", "webhook:1")
    assert told(site) == [bag.job("true")] * 2


def test_a_webhook_outlives_its_server(site, bag):
    usual, site.answer = site.answer, lambda request: HANG_UP
    server = bag.server()
    bag.worker("w")
    bag("run", "--webhook", site.url, "--", "true")
    server.kill()
    site.answer = usual
    bag.server()
    bag("wait", "webhook:1")
    assert [job["name"] for job in bag.json("status")["jobs"]] == ["webhook:1", "true"]
    assert told(site)[-1] == bag.job("true")


def test_a_webhook_outlives_its_leader(site, bag, cluster):
    cluster.init().start()
    bag("submit", "--webhook", site.url, "--", "true")
    bag("cancel", "true")
    cluster.kill(cluster.leader())
    bag.worker("w")
    bag("wait", "webhook:1")
    assert [job["cancelled"] for job in told(site)] == [1]


def test_a_restored_job_is_not_told_of_again(site, bag):
    bag("run", "--webhook", site.url, "--", "true")
    bag("backup", "saved")
    bag("restore", "saved", "--dir", "other")
    assert [job["name"] for job in bag.json("status", "--dir", "other")["jobs"]] == ["webhook:1", "true"]


def test_a_delivery_s_name_is_reserved(bag):
    assert "Choose another" in bag("submit", "--name", "webhook:1", "--", "true", status=2).stderr
