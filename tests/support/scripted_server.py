"""An HTTP server on loopback that records requests and answers from a script."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG_UP = 0


class Request(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        server = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(Request(self.command, self.path, self.headers, sent))
        answer = server.script.pop(0) if server.script else 200
        status, body = answer if isinstance(answer, tuple) else (answer, b"")
        if status != HANG_UP:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Set-Cookie", "sid=session")
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def scripted_server(*script, tls=None):
    """Answer each status or (status, body) in turn, then 200. Has `url` and `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.script, server.requests = list(script), []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
