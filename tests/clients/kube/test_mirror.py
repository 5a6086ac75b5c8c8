"""The mirror, against a server that plays a script: a real one cannot be told when to fail."""

import json
import queue
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from osdc.clients.kube import credentials, kinds
from osdc.clients.kube import mirror as mirror_module
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.endpoint import Endpoint
from osdc.clients.kube.mirror import Mirror
from tests.support.waiting import eventually

END = b""


def item(name, version, value):
    return {"metadata": {"name": name, "resourceVersion": version}, "value": value}


def page(version, *items, rest=""):
    return {"metadata": {"resourceVersion": version, "continue": rest}, "items": items}


def event(kind, content):
    return json.dumps({"type": kind, "object": content}).encode() + b"\n"


class Exchange:
    """One request, which the test answers piece by piece."""

    def __init__(self, handler):
        self.query = dict(parse_qsl(urlsplit(handler.path).query))
        self.token = handler.headers["Authorization"].removeprefix("Bearer ")
        self.pieces = queue.Queue()

    def answer(self, body, status=200):
        self.stream(status, json.dumps(body).encode(), END)

    def stream(self, *pieces):
        for piece in pieces:
            self.pieces.put(piece)
        return self


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        exchange = Exchange(self)
        self.server.exchanges.put(exchange)
        self.send_response(exchange.pieces.get())
        self.end_headers()
        while piece := exchange.pieces.get():
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


class Script:
    def __init__(self, server, token_file):
        self.token_file = token_file
        self.changes = []
        self.mirror = None
        self._server = server

    def start(self, **options):
        url = f"http://127.0.0.1:{self._server.server_port}"
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client = KubeClient(Endpoint(url, tls, credentials.from_file(self.token_file)), attempts=1)
        self.mirror = Mirror(
            client,
            kinds.NODE,
            lambda raw: msgspec.json.decode(raw)["value"],
            on_change=lambda old, new: self.changes.append((old, new)),
            **options,
        )
        self.mirror.start()
        return self.mirror

    def request(self):
        return self._server.exchanges.get(timeout=60)

    def listed(self, *items):
        """Answer a list at version 5, and return the watch that follows."""
        listing = self.request()
        assert "watch" not in listing.query
        listing.answer(page("5", *items))
        return self.request()

    def holds(self, **values):
        eventually(lambda: {k[1]: v for k, v in self.mirror.items().items()} == values)


@pytest.fixture
def script(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.exchanges = queue.Queue()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (tmp_path / "token").write_text("first")
        played = Script(server, tmp_path / "token")
        yield played
        played.mirror.stop()
        server.shutdown()


@pytest.mark.parametrize("gather_seconds", [0, 0.02])
def test_it_lists_in_pages_then_watches_and_resumes_from_a_bookmark(script, gather_seconds):
    mirror = script.start(labels="a=b", gather_seconds=gather_seconds)
    first = script.request()
    assert first.query == {"limit": "500", "labelSelector": "a=b"}
    first.answer(page("5", item("a", "1", 1), item("dull", "2", None), rest="next"))
    second = script.request()
    assert second.query["continue"] == "next" and not mirror.is_current()
    second.answer(page("5", item("b", "3", 2)))

    watch = script.request()
    assert (watch.query["resourceVersion"], watch.query["allowWatchBookmarks"]) == ("5", "true")
    added = event("ADDED", item("c", "6", 3))
    watch.stream(200, added[:20], added[20:] + event("MODIFIED", item("c", "7", 3)))
    watch.stream(event("MODIFIED", item("a", "8", None)), event("DELETED", item("b", "9", 2)))
    watch.stream(event("BOOKMARK", {"metadata": {"resourceVersion": "42"}}), END)
    assert script.request().query["resourceVersion"] == "42"
    script.holds(c=3)
    assert script.changes[2:] == [(None, 3), (1, None), (2, None)]
    assert mirror.is_current()


def test_after_a_410_it_lists_again_and_reports_what_it_missed(script):
    mirror = script.start()
    watch = script.listed(item("gone", "1", 1), item("same", "2", 2))
    watch.stream(200, event("ERROR", {"metadata": {}, "code": 410, "message": "too old"}), END)
    eventually(lambda: mirror.error)
    assert "too old" in str(mirror.error) and not mirror.is_current()
    script.changes.clear()
    script.listed(item("same", "2", 2), item("new", "4", 3))
    script.holds(same=2, new=3)
    assert set(script.changes) == {(1, None), (None, 3)}


def test_a_watch_that_is_refused_reads_the_token_again_and_needs_no_list(script):
    script.start()
    watch = script.listed()
    script.token_file.write_text("second")
    watch.answer({"message": "Unauthorized"}, 401)
    again = script.request()
    assert (watch.token, again.token, again.query) == ("first", "second", watch.query)


def test_a_fault_keeps_the_copy_and_its_place_but_garbage_forces_a_list(script):
    mirror = script.start()
    script.listed(item("a", "1", 1)).answer({"message": "etcd is down"}, 500)
    watch = script.request()
    assert watch.query["resourceVersion"] == "5" and "etcd is down" in str(mirror.error)
    script.holds(a=1)
    watch.stream(200, b"<html>\n", END)
    assert "watch" not in script.request().query


def test_a_watch_that_falls_silent_is_given_up(script, monkeypatch):
    monkeypatch.setattr(mirror_module, "_SILENCE_GRACE_SECONDS", 0)
    mirror = script.start(watch_seconds=1)
    script.listed().stream(200)
    assert script.request().query["watch"] == "true"
    assert "no answer in time" in str(mirror.error) and not mirror.is_current()


def test_watches_that_end_at_once_are_not_repeated_in_a_tight_loop(script):
    script.start()
    watch, began = script.listed(), time.monotonic()
    for _ in range(2):
        watch.stream(200, END)
        watch = script.request()
    assert time.monotonic() - began >= 0.6
