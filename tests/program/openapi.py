"""Holds requests and responses to the gateway's OpenAPI document."""
import json
import re
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft202012Validator

from harness import ROOT

DOCUMENT = json.loads((ROOT / "src/gateway/openapi.json").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items() if method != "parameters"
}


def resolve(entry):
    if "$ref" not in entry:
        return entry
    section, name = entry["$ref"].split("/")[-2:]
    return DOCUMENT["components"][section][name]


def validate(value, schema):
    Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(value)


def parameters(method, template):
    shared = DOCUMENT["paths"][template].get("parameters", [])
    return [resolve(entry) for entry in shared + OPERATIONS[method, template].get("parameters", [])]


def template_of(method, path):
    for known, template in OPERATIONS:
        if known == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            return template
    return None


def check_request(method, template, query, sent):
    """What the gateway has accepted, the document must allow."""
    known = {entry["name"] for entry in parameters(method, template) if entry["in"] == "query"}
    assert {name for name, _ in parse_qsl(query)} <= known, f"{method} {template} takes an undocumented parameter"
    content = resolve(OPERATIONS[method, template].get("requestBody", {})).get("content", {})
    if sent is not None and "schema" in content.get("application/json", {}):
        validate(sent, content["application/json"]["schema"])


def check(method, target, response, sent=None):
    """`sent` is the request's JSON. Ingest routes and the dashboard's files are outside /v1/, and in no document."""
    url = urlsplit(target)
    template = template_of(method, url.path)
    if template is not None:
        listed = OPERATIONS[method, template]["responses"]
    elif url.path.startswith("/v1/") or url.path in DOCUMENT["paths"]:
        assert response.status in (400, 404, 405), f"{method} {url.path} is not documented"
        listed = {"4XX": DOCUMENT["components"]["responses"]["Refused"]}
    else:
        return
    entry = listed.get(str(response.status)) or listed.get(f"{response.status // 100}XX")
    assert entry, f"{method} {template} does not document the status {response.status}"
    entry = resolve(entry)
    if response.status < 300:
        check_request(method, template, url.query, sent)
    for name, header in entry.get("headers", {}).items():
        assert name in response.headers or not header.get("required"), f"{name} is missing"
    assert response.status not in (429, 503) or "Retry-After" in response.headers
    if "content" not in entry:
        assert response.body == b""
        return
    kind = response.headers.get_content_type()
    assert kind in entry["content"], f"{method} {template} does not document {kind} for {response.status}"
    if kind.endswith("json") and method != "HEAD":
        validate(response.json, entry["content"][kind]["schema"])
        assert kind != "application/problem+json" or response.json["status"] == response.status


def check_event(name, data):
    stream = OPERATIONS["GET", "/v1/events"]["responses"]["200"]["content"]["text/event-stream"]
    validate(data, stream["x-events"][name])
