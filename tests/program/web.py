"""An HTTP client for a gateway. Every response is held to the gateway's OpenAPI document."""
import http.client
import json as jsonlib
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import openapi
from harness import PATIENCE


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return jsonlib.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


class Web:
    def __init__(self, process, token=None, tls=None):
        """`process` is a gateway, or a server with --http, that is ready."""
        self.process = process
        self.url = re.search(r"https?://\S+", process.stderr)[0]
        self.address = urlsplit(self.url).hostname, urlsplit(self.url).port
        self.token = token
        self.tls = tls

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(*self.address, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE)

    def send(self, method, path, body=None, json=None, headers=None, token=...):
        """Returns the connection, for a response that is to be read later or in pieces."""
        token = self.token if token is ... else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        if json is not None:
            body, headers = jsonlib.dumps(json), {"Content-Type": "application/json"} | headers
        connection = self.connect()
        connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
        return connection

    def __call__(self, method, path, body=None, status=200, **options):
        """Checks the status, unless that is None."""
        connection = self.send(method, path, body, **options)
        try:
            raw = connection.getresponse()
            response = Response(raw.status, raw.headers, raw.read())
        finally:
            connection.close()
        assert status in (None, response.status), f"{method} {path}: {response.status} {response.body[:500]}"
        openapi.check(method, path, response, options.get("json"))
        return response

    def get(self, path, **options):
        return self("GET", path, **options)

    def post(self, path, body=None, status=201, **options):
        return self("POST", path, body, status, **options)


def new_token(bag, *scopes, options=()):
    return bag("token", "create", *(f"--scope={scope}" for scope in scopes), *options).stdout.strip()


def start_gateway(bag, *args, **options):
    process = bag.start("gateway", "--http", "127.0.0.1:0", *args, **options)
    process.await_stderr("taskbag: ready")
    return process


def serve_web(bag, *args, **options):
    """A server with a gateway inside, and a client with an admin's token."""
    token = new_token(bag, "admin")
    return Web(bag.server("--http", "127.0.0.1:0", *args, **options), token)
