"""examples/github-stars, and through it taskbag/http.h, against a mock of GitHub's search."""
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from harness import TASKBAG

SECONDARY = '{"message": "You have exceeded a secondary rate limit."}'


def search(site, total, incomplete=False, headers=lambda request: {}):
    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        page, size = int(query.get("page", 1)), min(int(query["per_page"]), 100)
        if (page - 1) * size >= 1000:
            return 422, {}, '{"message": "Only the first 1000 search results are available"}'
        items = [{"id": rank, "full_name": f"o/r{rank}", "owner": {"login": "o"}, "score": 1.0, "topics": [],
                  "stargazers_count": total - rank, "description": "é\nb" if rank % 2 else None}
                 for rank in range((page - 1) * size, min(page * size, total))]
        pages = {"first": 1} | ({"next": page + 1} if page * size < total else {})
        links = (f'<{site.url}/search/repositories?{urlencode(query | {"page": number})}>; rel="{name}"'
                 for name, number in pages.items())
        body = {"total_count": total, "incomplete_results": incomplete, "items": items}
        return 200, {"link": ", ".join(links)} | headers(request), json.dumps(body)
    return answer


@pytest.fixture
def stars(site, bag):
    bag.env |= {"GITHUB_API_URL": site.url, "GITHUB_TOKEN": ""}
    bag.server()
    bag.worker("w")
    site.answer = search(site, 150)

    def run(*args, status=0, **options):
        process = bag.spawn(TASKBAG.parent / "examples/github-stars", "--api", site.url, *args, **options)
        assert process.wait() == status, process.stderr
        return process
    return run


def test_it_lists_the_most_starred(site, stars):
    assert stars("--count", 2).stdout == "150\to/r0\t\n149\to/r1\té b\n"
    [request] = site.requests
    assert request.path == "/search/repositories?q=awesome&sort=stars&order=desc&per_page=2"
    assert [request.headers[name] for name in ("Accept", "X-GitHub-Api-Version", "User-Agent", "Authorization")] == [
        "application/vnd.github+json", "2022-11-28", "taskbag-github-stars", None]


def test_it_follows_links_to_the_last_page_with_its_token(site, stars):
    assert len(stars("--count", 500, env={"GITHUB_TOKEN": "t"}).stdout.splitlines()) == 150
    assert [request.headers["Authorization"] for request in site.requests] == ["Bearer t"] * 2


def test_it_stops_at_a_thousand(site, stars):
    site.answer = search(site, 5000)
    done = stars("--count", 1200)
    assert (len(done.stdout.splitlines()), len(site.requests)) == (1000, 10) and "first 1000 of 5000" in done.stderr


def test_an_incomplete_page_is_asked_for_again(site, stars):
    site.first(search(site, 3, incomplete=True))
    assert len(stars().stdout.splitlines()) == 10
    site.answer = search(site, 3, incomplete=True)
    assert "may be missing" in stars().stderr


def used_up(request):
    return {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(request.time) + 2}


def test_it_waits_for_the_primary_limit_to_reset(site, stars):
    site.first(lambda request: (403, used_up(request), "{}"), search(site, 150, headers=used_up))
    assert len(stars("--count", 150).stdout.splitlines()) == 150
    refused, last_allowed, after = (request.time for request in site.requests)
    assert last_allowed >= int(refused) + 2 and after >= int(last_allowed) + 2


def test_it_backs_off_from_a_secondary_limit(site, stars):
    site.first((403, {}, SECONDARY), (429, {}, SECONDARY), (403, {"retry-after": 1}, SECONDARY))
    stars("--pause", 300)
    times = [request.time for request in site.requests]
    assert len(times) == 4 and all(b - a >= least for a, b, least in zip(times, times[1:], [0.3, 0.6, 1]))
    site.answer = lambda request: (403, {}, SECONDARY)
    assert "secondary rate limit" in stars("--pause", 1, status=1).stderr


def test_it_gives_up_on_what_cannot_pass(site, stars):
    site.first((401, {}, "Bad credentials"), (200, {}, '{"items": 3}'))
    assert "Bad credentials" in stars(status=1).stderr
    assert stars(status=1).stdout == "" and len(site.requests) == 2
    assert "line break" in stars(status=1, env={"GITHUB_TOKEN": "a\nb"}).stderr
    site.first(search(site, 150, headers=lambda request: {"link": '<http://127.0.0.1:0/>; rel="next"'}))
    assert "another host" in stars("--count", 150, status=1).stderr
