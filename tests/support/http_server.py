"""A small HTTP server on loopback, for the services that cannot run here."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def serving(answer):
    """Yield a URL. `answer(request)` returns a status, and bytes or data to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            url, body = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers.get("Content-Length", 0))),
            )
            status, content = answer(
                SimpleNamespace(
                    method=self.command,
                    path=url.path,
                    query=dict(parse_qsl(url.query)),
                    headers=self.headers,
                    json=json.loads(body or "null"),
                )
            )
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
