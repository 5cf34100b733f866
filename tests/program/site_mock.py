"""A web server on loopback that answers as a test tells it to, and remembers what it was asked."""
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE

Request = namedtuple("Request", "method path headers body time")
HANG_UP = None


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        site = self.server.site
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.time())
        site.requests.append(request)
        answer = site.answer(request)
        if answer is HANG_UP:
            return
        status, headers, body = answer
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve


class Site:
    def __init__(self, certificate=None):
        self.requests = []
        self.gate = threading.Event()
        self.answer = lambda request: (200, {}, "fine\n")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.site = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def first(self, *answers):
        """Gives these answers, each a tuple or a function, before it goes on as it did."""
        left, usual = list(answers), self.answer

        def answer(request):
            next_one = left.pop(0) if left else usual
            return next_one(request) if callable(next_one) else next_one
        self.answer = answer

    def stall(self, request):
        self.gate.wait(PATIENCE)
        return HANG_UP

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()
