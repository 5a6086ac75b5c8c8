"""The cluster as the plan needs it, kept up by watches."""

import threading
import time
from collections.abc import Callable
from enum import Enum
from typing import Any

from osdc.agents.compactor import records
from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.records import NodeReader, NodeRecord, PodRecord
from osdc.agents.compactor.scope import Scope
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.snapshot import Node, PendingPod, Snapshot
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.clients.kube.mirror import Key, Mirror
from osdc.model import names
from osdc.model.kube.pods import UNFINISHED

NO_KARPENTER = "the cluster has no NodePools of karpenter.sh/v1, so there is nothing to manage"

_WATCH_SECONDS = 20
_GATHER_SECONDS = 0.3
_ECHO_SECONDS = 30


class Urgency(float, Enum):
    """The seconds that a change may wait for the next, so that one burst check serves many."""

    REFUSED_POD = 0.01
    """Karpenter launches a node for it once no other has come for a second."""
    NEW_POD = 0.1
    """The scheduler will mostly have bound or refused it by then."""
    OTHER_CHANGE = 1.0


class Cache:
    """`on_news` hears of each change that may matter to a pending pod."""

    def __init__(
        self,
        client: KubeClient,
        settings: Settings,
        scope: Scope,
        on_news: Callable[[Urgency], None] = lambda _urgency: None,
    ) -> None:
        self._on_news = on_news
        self._lock = threading.Lock()
        self._records: dict[str, NodeRecord] = {}
        self._written_at: dict[str, float] = {}
        self._bound: dict[str, dict[Key, PodRecord]] = {}
        self._pending: dict[Key, PodRecord] = {}
        self._nodes: dict[str, Node] = {}
        self._outdated: set[str] = set()
        self._managed_pools: set[str] = set()

        def mirror(kind: kinds.Kind, decode: Callable[[Any], Any], **more: Any) -> Mirror[Any]:
            return Mirror(client, kind, decode, watch_seconds=_WATCH_SECONDS, **more)

        self._pools = mirror(
            kinds.NODE_POOL,
            records.read_name,
            labels=f"{settings.nodepool_label}=true",
            on_change=lambda _old, _new: self._note_change(),
        )
        self._terminating = mirror(kinds.NAMESPACE, records.read_name_if_terminating)
        read_node = NodeReader(settings.taint_key, scope)
        self._mirrors = (
            self._pools,
            self._terminating,
            mirror(kinds.NODE, read_node, labels=scope.node_labels, on_change=self._take_node),
            mirror(
                kinds.POD,
                records.read_pod,
                fields=UNFINISHED,
                on_change=self._take_pod,
                gather_seconds=_GATHER_SECONDS,
            ),
        )

    def start(self) -> None:
        for mirror in self._mirrors:
            mirror.start()

    def stop(self) -> None:
        for mirror in self._mirrors:
            mirror.stop()

    def read_once(self) -> None:
        for mirror in self._mirrors:
            try:
                mirror.refresh()
            except KindMissing as error:
                if mirror is not self._pools:
                    raise
                mirror.error = error

    def lacks_karpenter(self) -> bool:
        return isinstance(self._pools.error, KindMissing)

    def is_filled(self) -> bool:
        return all(mirror.listed.is_set() for mirror in self._needed())

    def fault(self) -> str:
        """Say why the cache cannot be trusted, if it cannot. A first list under way is no fault."""
        for mirror in self._needed():
            if mirror.error or (mirror.listed.is_set() and not mirror.is_current()):
                cause = mirror.error or "the watch has fallen silent"
                return f"the copy of the {mirror.kind.plural} is stale: {cause}"
        return ""

    def has_pending(self) -> bool:
        return bool(self._pending)

    def record(self, name: str) -> NodeRecord | None:
        return self._records.get(name)

    def note_write(self, record: NodeRecord) -> None:
        """Take in our own write now, so that the next plan does not repeat it."""
        name = record.shape.name
        with self._lock:
            known = self._records.get(name)
            if known and known.uid == record.uid and _is_older(known, record):
                self._records[name] = record
                self._written_at[name] = time.monotonic()
                self._outdated.add(name)
        self._note_change()

    def snapshot(self, memory: Memory) -> Snapshot:
        if self.lacks_karpenter():
            return Snapshot((), (), memory)
        terminating = set(self._terminating.items().values())
        pools = set(self._pools.items().values())
        with self._lock:
            if pools != self._managed_pools:
                self._managed_pools = pools
                self._outdated.update(self._records)
            for name in self._outdated:
                self._rebuild(name)
            self._outdated.clear()
            pending = [
                PendingPod(f"{pod.namespace}/{pod.name}", pod.shape, pod.since)
                for pod in self._pending.values()
                if pod.namespace not in terminating
            ]
            return Snapshot(list(self._nodes.values()), pending, memory)

    def _needed(self) -> tuple[Mirror[Any], ...]:
        return self._mirrors[1:] if self.lacks_karpenter() else self._mirrors

    def _rebuild(self, name: str) -> None:
        self._nodes.pop(name, None)
        record = self._records.get(name)
        if record is None or record.deleting:
            return
        managed = record.shape.labels.get(names.NODE_POOL) in self._managed_pools
        if not (managed or record.tainted or record.reserved):
            return
        self._nodes[name] = records.holding(
            record.shape,
            record.created_at,
            self._bound.get(name, {}).values(),
            tainted=record.tainted,
            reserved=record.reserved,
            exposed=record.do_not_disrupt is None,
            managed=managed,
        )

    def _take_node(self, old: NodeRecord | None, new: NodeRecord | None) -> None:
        with self._lock:
            if new:
                name = new.shape.name
                known = self._records.get(name)
                just_written = time.monotonic() - self._written_at.get(name, -1e9) < _ECHO_SECONDS
                if known and just_written and _is_older(new, known):
                    return
                self._records[name] = new
                if known and known._replace(version=new.version) == new:
                    return  # The kubelet's heartbeat.
            elif old:
                name = old.shape.name
                self._records.pop(name, None)
                self._written_at.pop(name, None)
            self._mark_outdated(name)
        self._note_change()

    def _take_pod(self, old: PodRecord | None, new: PodRecord | None) -> None:
        with self._lock:
            if old and old.node:
                neighbours = self._bound[old.node]
                del neighbours[old.namespace, old.name]
                if not neighbours:
                    del self._bound[old.node]
                self._mark_outdated(old.node)
            elif old:
                del self._pending[old.namespace, old.name]
            if new and new.node:
                self._bound.setdefault(new.node, {})[new.namespace, new.name] = new
                self._mark_outdated(new.node)
            elif new:
                self._pending[new.namespace, new.name] = new
        if new and not new.node:
            self._on_news(Urgency.REFUSED_POD if new.refused else Urgency.NEW_POD)
        else:
            self._note_change()

    def _mark_outdated(self, name: str) -> None:
        # A standby takes no snapshots, so nothing about a vanished node may wait for one.
        if name in self._records:
            self._outdated.add(name)
        else:
            self._outdated.discard(name)
            self._nodes.pop(name, None)

    def _note_change(self) -> None:
        if self._pending:
            self._on_news(Urgency.OTHER_CHANGE)


def _is_older(one: NodeRecord, other: NodeRecord) -> bool:
    """Versions of one kind are decimal numbers that only grow."""
    return (len(one.version), one.version) < (len(other.version), other.version)
