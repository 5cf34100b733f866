"""Ingest routes: what is queued, what is refused, and what a bad file is told."""
import json

import pytest
from jsonschema import Draft202012Validator

from harness import until
from web import new_token, serve_web

ROUTES = """\
routes:
  - path: /sites/{site}/{kind}/{depth}
    queue: readings
    parameters:
      site: {type: integer, min: -5, max: 9007199254740993}
      kind: {type: string, values: [air, "sea water"]}
      depth: {type: number, min: 0.1}
    body:
      level: {type: number, min: -0.5, max: 0.3}
      count: integer
      note: {type: string, min: 1, max: 3, optional: true}
      urgent: {type: boolean, optional: true}
  - path: /ping/{who}
    queue: pings
    parameters: {who: string}
"""
PATH = "/sites/1/air/2"
BODY = {"level": 0, "count": 1}


@pytest.fixture
def web(bag):
    return serve_web(bag, "--routes", bag.write("routes.yaml", ROUTES))


def queued(bag, queue="readings"):
    return list(map(json.loads, bag.json("take", queue, "--count", 1000, "--timeout", "0s", status=1)["payloads"]))


def test_the_task_is_one_object_of_the_parameters_and_the_body(bag, web):
    body = {"urgent": False, "note": 'é"\n', "count": 2**64 - 1, "level": 0.3}
    first = web.post("/sites/9007199254740993/sea%20water/0.1", json=body).json
    web.post("/sites/-5/air/7", json=BODY | {"note": None})
    web.post("/ping/a%2Fb%22")
    web.post("/ping/007")
    assert web.get(f"/v1/queues/readings/tasks/{first['id']}").json["stage"] == "ready"
    assert queued(bag) == [{"site": 9007199254740993, "kind": "sea water", "depth": 0.1} | body,
                           {"site": -5, "kind": "air", "depth": 7} | BODY]
    assert queued(bag, "pings") == [{"who": 'a/b"'}, {"who": "007"}]


def test_only_an_admin_can_go_around_a_route(bag, web):
    token = new_token(bag, "put:*")
    until(lambda: web.post("/v1/queues/other/tasks", "x", status=None, token=token).status == 201)
    for ending in "tasks", "batches":
        assert "/ping/{who}" in web.post(f"/v1/queues/pings/{ending}", "1", status=403, token=token).json["detail"]
    web.post("/ping/me", token=token)
    web.post("/v1/queues/pings/tasks", "2")
    assert queued(bag, "pings") == [{"who": "me"}, 2]


def test_a_bad_request_names_its_field_and_reaches_no_queue(bag, web):
    paths = {"site": ["-6", "9007199254740994", "1.0", "x", "true", "1%20", "9" * 30], "kind": ["Air", "%FF"],
             "depth": ["0.09", "nan", "inf", "1e999", "1,5"]}
    for field, values in paths.items():
        for value in values:
            path = "/sites/{site}/{kind}/{depth}".format(**{"site": 1, "kind": "air", "depth": 2, field: value})
            assert web.post(path, json=BODY, status=400).json["field"] == field, value
    fields = {"level": [0.31, -1, "0", None, [0]], "count": [1.5, True, 2**64, {"a": 1}], "note": ["", "four", 1],
              "urgent": [0, "true"], "site": [1], "levle": [0]}
    for field, values in fields.items():
        for value in values:
            problem = web.post(PATH, json=BODY | {field: value}, status=400).json
            assert problem["field"] == field and f'"{field}"' in problem["detail"], value
    for body, field in [("", "level"), ('{"level": 0}', "count"), ('{"level": 0, "level": 0}', "level"), ("[]", "body"),
                        ('{"level": 1e999}', "level"), ("{", "body"), ("{} {}", "body"), ("[" * 9999, "body"),
                        (b'{"note": "\xff"}', "body")]:
        assert web.post(PATH, body, status=400).json["field"] == field, body
    web.post(PATH, json.dumps(BODY) + " " * 65536, status=413)
    assert web.post("/ping/%FF", status=400).json["field"] == "who"
    assert web.post("/sites/99999999999999999/air/2", status=400).json["detail"] == (
        '"site" must be a whole number, from -5 to 9007199254740993.')
    assert web.get("/v1/queues?with_emptied=1").json["queues"] == []


def test_a_route_needs_the_right_to_put_on_its_queue_and_honours_a_key(bag):
    token = new_token(bag, "put:pings")
    web = serve_web(bag, "--routes", bag.write("routes.yaml", ROUTES))
    web.post(PATH, json=BODY, status=403, token=token)
    web.post("/ping/a", status=401, token=None)
    assert len({web.post("/ping/a", token=token, headers={"Idempotency-Key": "k"}).body for _ in range(2)}) == 1
    assert list(bag.queues()) == ["pings"] and queued(bag, "pings") == [{"who": "a"}]


def test_the_routes_are_in_the_openapi_document(web):
    paths = web.get("/openapi.json").json["paths"]
    operation = paths["/sites/{site}/{kind}/{depth}"]["post"]
    assert "/healthz" in paths and operation["security"] == [{"token": ["put:readings"]}]
    assert operation["parameters"][0]["schema"] == {"type": "integer", "minimum": -5, "maximum": 9007199254740993}
    schema = Draft202012Validator(operation["requestBody"]["content"]["application/json"]["schema"])
    for body in (BODY, {}, BODY | {"level": 0.4}, BODY | {"note": "ééé"}, BODY | {"note": "four"}, BODY | {"x": 1}):
        web.post(PATH, json=body, status=201 if schema.is_valid(body) else 400)


@pytest.mark.parametrize("old, new, line, cause", [
    (ROUTES, "", 1, "there are no routes"),
    ("routes:", "rotes:", 1, 'Did you mean "routes"?'),
    ("    queue: pings\n", "", 13, 'needs "queue"'),
    ("queue: pings", "queue: '{who}'", 14, "a fixed name"),
    ("/ping/{who}", "ping/{who}", 13, "start with a slash"),
    ("/ping/{who}", "/ping/x{who}", 13, '"x{who}" cannot be a part'),
    ("/ping/{who}", "/ping/{who}/{who}", 13, "twice"),
    ("/ping/{who}", "/ping/{whom}", 13, "{whom} has no type"),
    ("/ping/{who}", "/ping", 15, "the path has no {who}"),
    ("/ping/{who}", "/sites/{who}/b/c", 13, "cannot be told from /sites/"),
    ("/ping/{who}", "/v1/queues/{who}/leases", 13, "cannot be told from /v1/queues/"),
    ("count: integer", "count: intger", 10, 'Did you mean "integer"?'),
    ("count: integer", "site: integer", 10, "in the path too"),
    ("count: integer", "count: {min: 1}", 10, 'needs "type"'),
    ("count: integer", "count: {type: integer, maximum: 1}", 10, 'no key "maximum"'),
    ("count: integer", "count: {type: integer, max: 1.5}", 10, "Write a whole number"),
    ("count: integer", "count: {type: integer, min: 2, max: 1}", 10, "nothing would fit"),
    ("count: integer", "count: {type: integer, values: [1]}", 10, "only for a string"),
    ("count: integer", "count: {type: boolean, min: 0}", 10, "no min or max"),
    ("count: integer", "count: {type: integer, optional: maybe}", 10, "true or false"),
    ("{who: string}", "{who: {type: string, optional: true}}", 15, "cannot be optional"),
])
def test_a_bad_file_is_refused_by_line_and_cause(bag, old, new, line, cause):
    bag.write("routes.yaml", ROUTES.replace(old, new))
    done = bag("server", "--http", "127.0.0.1:0", "--routes", "routes.yaml", status=2)
    assert f"routes.yaml, line {line}: " in done.stderr and cause in done.stderr
