"""What a replica does when it stops: hand over if another is ready, else take our marks off."""

import logging
from dataclasses import dataclass

from osdc.agents.compactor import scope, snapshot
from osdc.agents.compactor.actions import Actions
from osdc.agents.compactor.decisions import UNTAINT, Decision
from osdc.agents.compactor.records import NodeReader, NodeRecord
from osdc.agents.compactor.store import Store
from osdc.agents.compactor.tainting import GUARD_REASON
from osdc.clients import waiting
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient, selectors
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.lease import Lease
from osdc.model import wording
from osdc.model.errors import OsdcError

log = logging.getLogger(__name__)

# Leaves time for the last cycle before, and for the last request after.
_LIMIT_SECONDS = scope.GRACE_SECONDS - 40
_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 0.25
_NODES_PER_RENEWAL = 100
_REASON = "the last compactor is stopping"


@dataclass
class Departure:
    _client: KubeClient
    _lease: Lease
    _store: Store
    _identity: str
    _read_node: NodeReader
    _actions: Actions

    def __post_init__(self) -> None:
        self._first_heard: dict[str, float] = {}
        self._progress_at = 0.0

    def slip_away(self) -> None:
        """Leave without touching a node. If even this fails, the Lease lapses by itself."""
        try:
            self._store.announce(self._identity, ready=False)
            self._lease.release()
        except KubeError as error:
            log.warning("cannot give up the Lease: %s", error)

    def leave(self) -> None:
        """Raise if our marks may be left with nobody to mind them."""
        self._progress_at = waiting.clock.now()
        for _ in waiting.rounds(_LIMIT_SECONDS, every=_PAUSE_SECONDS):
            try:
                if not (obstacle := self._try_to_leave()):
                    return
                self._progress_at = waiting.clock.now()
            except KubeError as error:
                obstacle = str(error)
            if waiting.clock.now() - self._progress_at > _PATIENCE_SECONDS:
                break
        raise OsdcError(f"the clean-up failed, so nodes may still be tainted: {obstacle}")

    def _try_to_leave(self) -> str:
        """Return what we are waiting for, if anything."""
        others = self._store.announce(self._identity, ready=False)
        if others:
            self._lease.release()
            # One that was killed a moment ago is still listed. Only a new word shows life.
            alive = [
                name for name, at in others.items() if self._first_heard.setdefault(name, at) != at
            ]
            if alive:
                log.info("handing over to %s", wording.listing(alive))
            return "" if alive else f"no word from {wording.listing(others)}"
        if rival := self._lease.claim():
            return f"{rival.holder} holds the Lease but is not ready"
        return self._clean_up()

    def _clean_up(self) -> str:
        work, guarded = self._marks()
        failures = []
        for start in range(0, len(work), _NODES_PER_RENEWAL):
            if rival := self._lease.claim():
                return f"{rival.holder} has taken the Lease"
            batch = work[start : start + _NODES_PER_RENEWAL]
            failed = self._actions.carry_out(batch)
            failures += failed
            if len(failed) < len(batch):
                self._progress_at = waiting.clock.now()
        if failures:
            raise KubeError(wording.listing(failures, most=3))
        self.slip_away()
        if guarded:
            raise OsdcError(f"{wording.listing(guarded)} stays tainted: {GUARD_REASON}")
        return ""

    def _marks(self) -> tuple[list[tuple[Decision, NodeRecord]], list[str]]:
        """List afresh: the cache may be the very thing that failed."""
        work, guarded = [], []
        chosen = selectors(self._read_node.scope.node_labels)
        for page in self._client.pages(kinds.NODE, "", chosen):
            for node in map(self._read_node, page.items or ()):
                name = node.shape.name
                if node.tainted and snapshot.is_guarded(node.shape):
                    guarded.append(name)
                elif node.tainted:
                    work.append((Decision(name, UNTAINT, "shutdown", _REASON), node))
                if node.reserved:
                    work.append((Decision(name, "release", "shutdown", _REASON), node))
        return work, guarded
