"""The HTTP endpoints: metrics, and the health that only a successful cycle renews."""

import errno
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from prometheus_client import CollectorRegistry, exposition

from osdc.agents.compactor.scope import HEALTH_PATH, READINESS_PATH
from osdc.model.errors import OsdcError

_EVERYWHERE = "::"
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


class Health:
    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._succeeded_at: float | None = None
        self._began_at = time.monotonic()
        self._failure = "starting"

    def succeed(self) -> None:
        self._succeeded_at = time.monotonic()
        self._failure = ""

    def fail(self, why: str) -> None:
        self._failure = why

    def why_unhealthy(self) -> str:
        silence = time.monotonic() - (self._succeeded_at or self._began_at)
        if self._succeeded_at is not None and silence <= self._limit_seconds:
            return ""
        return f"no cycle has succeeded for {silence:.0f} s: {self._failure or 'one is stuck'}"

    def why_unready(self) -> str:
        """One failed cycle is enough to be unready, but not to be unhealthy."""
        return self._failure or self.why_unhealthy()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry, health: Health) -> None:
        self.registry = registry
        self.probes = {HEALTH_PATH: health.why_unhealthy, READINESS_PATH: health.why_unready}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        threading.Thread(target=self.serve_forever, args=(2,), name="http", daemon=True).start()

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        status, content_type, body = 404, "text/plain; charset=utf-8", b"not found\n"
        if path == "/metrics":
            encode, content_type = exposition.choose_encoder(self.headers.get("Accept", ""))
            status, body = 200, encode(self.server.registry)
        elif probe := self.server.probes.get(path):
            why = probe()
            status, body = 503 if why else 200, f"{why or 'ok'}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes would drown the decisions."""


def serve(host: str, port: int, registry: CollectorRegistry, health: Health) -> Server:
    try:
        return Server(host, port, registry, health)
    except OSError as error:
        if host == _EVERYWHERE and error.errno in _NO_IPV6:
            return serve("0.0.0.0", port, registry, health)
        raise OsdcError(
            f"cannot listen on {host} port {port}: {error.strerror}; "
            "set COMPACTOR_METRICS_HOST or COMPACTOR_METRICS_PORT"
        ) from error
