"""The OpenAPI document says what the gateway does. web.py also holds every response of every test to it."""
import json
import re

import pytest
from jsonschema import Draft202012Validator, ValidationError

import openapi
from harness import ROOT
from web import Response, new_token, serve_web

SCOPES = ["read", "put:x", "take:x", "call:x", "control", "submit"]


def test_the_document_is_served_without_a_token(bag):
    assert serve_web(bag).get("/openapi.json", token=None).json == openapi.DOCUMENT


def test_the_document_is_consistent():
    text = json.dumps(openapi.DOCUMENT)
    for reference in re.findall(r'"\$ref": "(.*?)"', text):
        assert openapi.resolve({"$ref": reference})
    for schema in openapi.DOCUMENT["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    for method, template in openapi.OPERATIONS:
        in_path = {entry["name"] for entry in openapi.parameters(method, template) if entry["in"] == "path"}
        assert in_path == set(re.findall(r"\{(\w+)\}", template))
    assert len({operation["operationId"] for operation in openapi.OPERATIONS.values()}) == len(openapi.OPERATIONS)


def test_every_route_is_documented():
    sources = "".join(path.read_text() for path in (ROOT / "src/gateway").rglob("*.cpp"))
    routes = set(re.findall(r'"(GET|POST|PUT|PATCH|DELETE)",\s*"(/v1/[^"]*|/\w+|/openapi.json)",\s*Right::', sources))
    assert ("GET", "/v1/jobs") in routes
    assert routes <= set(openapi.OPERATIONS)


def test_every_operation_exists_and_needs_the_scope_that_it_names(bag):
    web = serve_web(bag)
    tokens = {scope: new_token(bag, scope) for scope in SCOPES}
    others = new_token(bag, "put:y", "take:y", "call:y", "put:xx", "call:xx")
    for (method, template), operation in openapi.OPERATIONS.items():
        path = re.sub(r"\{\w+\}", "x", template)
        # A parameter is looked at only once the route is found and the right is shown.
        probe = web(method, path + "?nonsense", status=400)
        assert probe.json["field"] == "nonsense"
        taken = re.search(r"This takes (.*)\.", probe.json["detail"])[1]
        documented = {entry["name"] for entry in openapi.parameters(method, template) if entry["in"] == "query"}
        assert set(taken.split(", ")) == (documented or {"none"}), (method, template)
        if not operation["security"]:
            web(method, path, token=None)
            continue
        enough = {re.sub(r"\{\w+\}", "x", scope) for choice in operation["security"] for scope in choice["token"]}
        enough |= {"control", "submit"} if enough & {"read", "control"} else set()
        web(method, path, token=None, status=401)
        web(method, path, token=others, status=403)
        for scope, token in tokens.items():
            if scope in enough:
                web(method, path + "?nonsense", token=token, status=400)
            else:
                web(method, path, token=token, status=403)


def test_a_response_that_strays_from_the_document_is_noticed(bag):
    real = serve_web(bag).get("/v1/workers")
    with pytest.raises(ValidationError):
        openapi.check("GET", "/v1/workers", Response(200, real.headers, b'{"workers": [{}]}'))
    for path, status in [("/v1/workers", 201), ("/v1/workers", 404), ("/v1/secrets", 200), ("/v1/workers?x=1", 200)]:
        with pytest.raises(AssertionError):
            openapi.check("GET", path, Response(status, real.headers, real.body))
