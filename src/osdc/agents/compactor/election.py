"""Which replica acts. Each one runs this on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from osdc.agents.compactor.cache import Cache
from osdc.agents.compactor.server import Health
from osdc.agents.compactor.store import Store
from osdc.clients.kube.lease import Lease

log = logging.getLogger(__name__)

LEASE_SECONDS = 15

# A leader stops writing well before a rival may take its Lease.
_TRUSTED_SECONDS = 11
_RENEW_SECONDS = 3.0
_STANDBY_SECONDS = 1.0


@dataclass
class Election:
    _lease: Lease
    _store: Store
    _identity: str
    _cache: Cache
    _health: Health
    _on_change: Callable[[], None]

    def __post_init__(self) -> None:
        self.fault = ""
        """Why the last round failed, if it did."""
        self.has_voted = False
        self.has_company = False
        """Whether another replica was ready in the last round."""
        self._term = 0
        self._leader = ""
        self._trusted_until = 0.0
        self._leading_since = 0.0
        self._abstain_until = 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="election", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def term(self) -> int:
        """Return 0 on a standby, and a new number for each unbroken spell as leader."""
        return self._term if time.monotonic() < self._trusted_until else 0

    def _run(self) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            before = (self.term(), bool(self.fault), self.has_voted)
            try:
                self._round()
                self.fault = ""
            except Exception as error:  # Whatever it is, the controller counts and reports it.
                self.fault = f"cannot take part in the election: {error}"
            if before != (self.term(), bool(self.fault), self.has_voted):
                self._on_change()
            pause = _RENEW_SECONDS if self.term() and not self.fault else _STANDBY_SECONDS
            if not (self.has_voted or self.fault):
                pause = 0.1

    def _round(self) -> None:
        if not self._cache.is_filled():
            return
        began = time.monotonic()
        ready = not self._health.why_unhealthy()
        others = self._store.announce(self._identity, ready=ready)
        if not self.term():
            # A leader with a stale cache still untaints nodes, which is better than no leader.
            if began >= self._abstain_until and not (others and self._cache.fault()):
                self._claim(began)
        elif others and not ready and began - self._leading_since > LEASE_SECONDS:
            log.warning("stepping down: %s", self._health.why_unhealthy())
            self._trusted_until = 0.0
            self._abstain_until = began + LEASE_SECONDS
            self._lease.release()
        else:
            self._claim(began)
        self.has_voted, self.has_company = True, bool(others)

    def _claim(self, began: float) -> None:
        rival = self._lease.claim()
        if rival is None and not self.term():
            self._term += 1
            self._leading_since = began
        self._trusted_until = 0.0 if rival else began + _TRUSTED_SECONDS
        leader = rival.holder if rival else self._identity
        if leader != self._leader:
            self._leader = leader
            log.info("standing by: %s leads" if rival else "leading as %s", leader)
