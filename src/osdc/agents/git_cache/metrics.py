"""The age and the failures of each thing that a tier refreshes, for Prometheus."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_TYPES = {
    "last_success_timestamp_seconds": "gauge",
    "duration_seconds": "gauge",
    "failures_total": "counter",
}


class _DualStackServer(ThreadingHTTPServer):
    address_family = socket.AF_INET6


class Metrics:
    def __init__(self, tier: str) -> None:
        self._prefix = f"git_cache_{tier}_"
        self._values: dict[str, dict[str, float]] = {name: {} for name in _TYPES}

    @contextmanager
    def measure(self, repository: str = "") -> Iterator[None]:
        labels = f'{{repository="{repository}"}}' if repository else ""
        for series in self._values.values():
            series.setdefault(labels, 0)
        started = time.monotonic()
        try:
            yield
        except Exception:
            self._values["failures_total"][labels] += 1
            raise
        self._values["duration_seconds"][labels] = time.monotonic() - started
        self._values["last_success_timestamp_seconds"][labels] = time.time()

    def text(self) -> str:
        lines = []
        for name, series in self._values.items():
            full = self._prefix + name
            lines.append(f"# TYPE {full} {_TYPES[name]}\n")
            lines += [f"{full}{labels} {value}\n" for labels, value in series.copy().items()]
        return "".join(lines)

    def serve(self, port: int) -> None:
        text = self.text

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(text().encode())

            def log_message(self, *_: object) -> None:
                """Scrapes are not worth a line each."""

        server = _DualStackServer(("::", port), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
