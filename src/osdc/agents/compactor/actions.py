"""Carry decisions out, and tell of each one: in the log, in an Event and in the metrics."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from osdc.agents.compactor import scope
from osdc.agents.compactor.decisions import TAINT, UNTAINT, Decision
from osdc.agents.compactor.metrics import Metrics
from osdc.agents.compactor.records import NodeRecord
from osdc.agents.compactor.tainting import GUARD_REASON
from osdc.agents.compactor.writer import NodeWriter
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest

log = logging.getLogger(__name__)

_EVENT_REASONS = {
    TAINT: "CompactorClosed",
    UNTAINT: "CompactorReopened",
    "reserve": "CompactorReserved",
    "release": "CompactorReleased",
}
_PARALLEL_WRITES = 8
_QUEUED_EVENTS = 5000
_DRY_RUN_REPEAT_SECONDS = 600


class Events:
    """Writes Events on a thread of its own, so that no node ever waits for one."""

    def __init__(self, client: KubeClient, identity: str) -> None:
        self._client = client
        self._identity = identity
        self._queue: queue.Queue[Manifest | None] = queue.Queue(_QUEUED_EVENTS)
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)
        self._thread.start()

    def post(self, decision: Decision, node: NodeRecord) -> None:
        now = times.timestamp(time.time())
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "generateName": f"{decision.node[:200]}-",
                "namespace": scope.EVENT_NAMESPACE,
            },
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": decision.node,
                "uid": node.uid,
            },
            "type": "Normal",
            "reason": _EVENT_REASONS[decision.action],
            "message": f"{decision.done.capitalize()}: {decision.reason}",
            "source": {"component": scope.NAME},
            "reportingComponent": scope.NAME,
            "reportingInstance": self._identity,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(queue.Full):  # The log has it too.
            self._queue.put_nowait(event)

    def finish(self, seconds: float) -> None:
        with suppress(queue.Full):
            self._queue.put_nowait(None)
        self._thread.join(seconds)

    def _run(self) -> None:
        while event := self._queue.get():
            try:
                self._client.create(event)
            except KubeError as error:
                log.warning("no Event for %s: %s", event["involvedObject"]["name"], error)


@dataclass
class Actions:
    _writer: NodeWriter
    _events: Events
    _metrics: Metrics
    _on_write: Callable[[NodeRecord], None]

    def __post_init__(self) -> None:
        self._would: set[tuple[str, str]] = set()
        self._would_since = time.monotonic()

    def carry_out(self, work: Iterable[tuple[Decision, NodeRecord]]) -> list[str]:
        """Return what failed. Once the server stops answering, the rest is not tried."""
        unanswered = threading.Event()

        def attempt(decision: Decision, node: NodeRecord) -> str:
            what = f"cannot {decision.verb} {decision.node}"
            if unanswered.is_set():
                return f"{what}: the API server is not answering"
            try:
                return self._carry_out(decision, node)
            except KubeError as error:
                if not error.status:
                    unanswered.set()
                self._metrics.count_operation(decision, "error")
                return f"{what}: {error}"

        with ThreadPoolExecutor(_PARALLEL_WRITES, "write") as pool:
            return list(filter(None, pool.map(lambda item: attempt(*item), work)))

    def _carry_out(self, decision: Decision, node: NodeRecord) -> str:
        result, node = self._writer.write(decision.action, node)
        self._on_write(node)
        if result == "changed":
            log.info("%s %s: %s", decision.done, decision.node, decision.reason)
            self._metrics.count_operation(decision, "success")
            self._events.post(decision, node)
        elif result == "dry-run":
            self._say_would(decision)
        elif result == "guarded":
            self._metrics.count_operation(decision, "skipped")
            return f"cannot {decision.verb} {decision.node}: {GUARD_REASON}"
        return ""

    def _say_would(self, decision: Decision) -> None:
        """A dry run comes to the same decisions in each cycle; repeat them only now and then."""
        if time.monotonic() - self._would_since > _DRY_RUN_REPEAT_SECONDS:
            self._would, self._would_since = set(), time.monotonic()
        if (decision.node, decision.action) not in self._would:
            self._would.add((decision.node, decision.action))
            log.info("dry run: would %s %s: %s", decision.verb, decision.node, decision.reason)
