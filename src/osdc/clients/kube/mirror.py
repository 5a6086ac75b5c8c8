"""A local copy of one kind's objects: one paged list, then watches."""

import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

import msgspec

from osdc.clients.kube.client import KubeClient, selectors
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.kinds import Kind

T = TypeVar("T")
Key = tuple[str, str]
"""Namespace and name."""

# The kind has gone, our version has expired, or it is ahead of the server's.
_CANNOT_RESUME = (404, 410, 504)
_SILENCE_GRACE_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 3.0


class _Metadata(msgspec.Struct):
    name: str = ""
    namespace: str = ""
    version: str = msgspec.field(name="resourceVersion", default="")


class _Head(msgspec.Struct):
    metadata: _Metadata
    code: int = 0
    message: str = ""


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_event = msgspec.json.Decoder(_Event).decode


def lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split a watch into events. httpx's `iter_lines` also splits at Unicode's line breaks."""
    rest = b""
    for chunk in chunks:
        *complete, rest = (rest + chunk).split(b"\n")
        yield from filter(None, complete)


@dataclass(eq=False)
class Mirror(Generic[T]):
    """Keeps what `decode` makes of each object's JSON, on a thread of its own.

    `decode` returns None for an object that is of no interest. `on_change` runs on that
    thread, with the old and the new value, after each change. With `gather_seconds`, changes
    may come that much later but in batches, which costs far less CPU than waking for each.
    """

    client: KubeClient
    kind: Kind
    decode: Callable[[msgspec.Raw], T | None]
    _: KW_ONLY
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    on_change: Callable[[T | None, T | None], None] = lambda _old, _new: None
    watch_seconds: int = 30
    gather_seconds: float = 0

    def __post_init__(self) -> None:
        self.listed = threading.Event()
        self.error: Exception | None = None
        """Why the copy is not being kept up, if it is not."""
        self.heard_at = 0.0
        """When, by the monotonic clock, the server last confirmed the copy."""
        self._selectors = selectors(self.labels, self.fields)
        self._items: dict[Key, T] = {}
        self._version = ""
        self._socket: Any = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.kind.plural, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        with suppress(OSError, AttributeError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._thread.is_alive():
            self._thread.join(timeout=1)

    def is_current(self) -> bool:
        """Tell whether a watch is open and has not been silent for longer than one lasts."""
        return (
            self.listed.is_set()
            and self.error is None
            and time.monotonic() - self.heard_at <= self.watch_seconds + _SILENCE_GRACE_SECONDS
        )

    def items(self) -> dict[Key, T]:
        return self._items.copy()

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                if not self._version:
                    self.refresh()
                self._watch()
            except Exception as error:  # A dead thread would leave a copy that looks healthy.
                self.error = error
                if not isinstance(error, KubeError) or error.status in _CANNOT_RESUME:
                    if self._version:  # The server answers, so list again without delay.
                        pause = _FIRST_PAUSE_SECONDS
                    self._version = ""
            # Only attempts that end early back off, whether or not they end in an error.
            if time.monotonic() - began >= min(self.watch_seconds, _LONGEST_PAUSE_SECONDS):
                pause = _FIRST_PAUSE_SECONDS
                continue
            self._stopped.wait(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def refresh(self) -> None:
        """List once. For a copy that is read once, call this instead of `start`."""
        fresh: dict[Key, T] = {}
        version = ""
        for page in self.client.pages(self.kind, self.namespace, self._selectors):
            version = page.metadata.version
            for raw in page.items or ():
                metadata = _decode_head(raw).metadata
                if (value := self.decode(raw)) is not None:
                    fresh[metadata.namespace, metadata.name] = value
        old, self._items = self._items, fresh
        for key in old.keys() | fresh.keys():
            if old.get(key) != fresh.get(key):
                self.on_change(old.get(key), fresh.get(key))
        self._confirm(version)
        self.listed.set()

    def _watch(self) -> None:
        params = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": self.watch_seconds,
        }
        # The server ends each watch in time, so a longer silence means that it hangs.
        silence = self.watch_seconds + _SILENCE_GRACE_SECONDS
        path = self.kind.path(self.namespace)
        with self.client.transport.stream("GET", path, params, timeout=silence) as response:
            self._socket = response.extensions["network_stream"].get_extra_info("socket")
            self._confirm(self._version)
            try:
                if self._stopped.is_set():  # `stop` came before there was a socket to shut.
                    return
                chunks = response.iter_bytes()
                for line in lines(self._gathered(chunks) if self.gather_seconds else chunks):
                    self._take(_decode_event(line))
            finally:
                self._socket = None

    def _gathered(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Rest whenever the socket runs dry. A backlog is read at full speed."""
        incoming = select.poll()
        incoming.register(self._socket, select.POLLIN)
        busy_from = 0.0
        for chunk in chunks:
            yield chunk
            # After a rest that gathered nothing, chunks may still wait in the HTTP parser.
            if time.monotonic() >= busy_from and not incoming.poll(0):
                self._stopped.wait(self.gather_seconds)
                busy_from = 0.0 if incoming.poll(0) else time.monotonic() + self.gather_seconds

    def _take(self, event: _Event) -> None:
        head = _decode_head(event.object)
        if event.type == "ERROR":
            raise KubeError(f"the watch of {self.kind.plural} ended: {head.message}", head.code)
        if event.type != "BOOKMARK":
            key = (head.metadata.namespace, head.metadata.name)
            old = self._items.get(key)
            new = None if event.type == "DELETED" else self.decode(event.object)
            if new is None:
                self._items.pop(key, None)
            else:
                self._items[key] = new
            if old != new:
                self.on_change(old, new)
        self._confirm(head.metadata.version)

    def _confirm(self, version: str) -> None:
        self._version = version
        self.heard_at = time.monotonic()
        self.error = None
