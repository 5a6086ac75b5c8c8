"""The loop around the plan: a cycle by the clock, and a burst check whenever a pod waits."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from osdc.agents.compactor import planning
from osdc.agents.compactor.actions import Actions
from osdc.agents.compactor.cache import NO_KARPENTER, Cache, Urgency
from osdc.agents.compactor.decisions import TAINT, Decision, Plan
from osdc.agents.compactor.election import Election
from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.metrics import Metrics
from osdc.agents.compactor.server import Health
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.store import Store
from osdc.model import wording
from osdc.model.errors import OsdcError

log = logging.getLogger(__name__)

_LONGEST_REST_SECONDS = 20
_RETRY_SECONDS = 2
_REPEAT_LOG_SECONDS = 30


def rest_seconds(settings: Settings) -> float:
    """A long interval delays tainting, but no other work and no sign of life."""
    return min(settings.interval_seconds, _LONGEST_REST_SECONDS)


class Alarm:
    """Wakes the loop from other threads."""

    def __init__(self) -> None:
        self.cycle_at = 0.0
        self.burst_check_at = math.inf
        self.stopped = False
        self._rung = threading.Event()

    def cycle_now(self) -> None:
        self.cycle_at = 0.0
        self._rung.set()

    def check_burst(self, within: float) -> None:
        at = time.monotonic() + within
        if at < self.burst_check_at:
            self.burst_check_at = at
            self._rung.set()

    def stop(self) -> None:
        self.stopped = True
        self._rung.set()

    def wait(self) -> None:
        self._rung.wait(max(0.0, min(self.cycle_at, self.burst_check_at) - time.monotonic()))
        self._rung.clear()


@dataclass
class Controller:
    _settings: Settings
    _alarm: Alarm
    _cache: Cache
    _election: Election
    _store: Store
    _actions: Actions
    _health: Health
    _metrics: Metrics

    def __post_init__(self) -> None:
        self._term = 0
        self._memory = Memory()
        self._cycled_at = 0.0
        self._taints_at = 0.0
        self._failed_taints: list[str] = []
        self._was_stale = False
        self._logged = ("", 0.0)
        self._warned: set[str] = set()

    def run(self) -> None:
        alarm = self._alarm
        while not alarm.stopped:
            if time.monotonic() >= alarm.cycle_at:
                alarm.cycle_at = math.inf
                rest = rest_seconds(self._settings)
                if self._attempt(self._cycle) and self._taints_at > time.monotonic():
                    rest = min(rest, self._taints_at - time.monotonic())
                alarm.cycle_at = min(alarm.cycle_at, time.monotonic() + rest)
            elif time.monotonic() >= alarm.burst_check_at:
                self._attempt(self._absorb)
            else:
                alarm.wait()

    def _attempt(self, work: Callable[[], object]) -> bool:
        try:
            work()
        except Exception as error:  # Nothing may end the loop, or pass uncounted.
            self._log_failure(error)
            self._health.fail(str(error))
            self._metrics.count_cycle("error")
            retry = min(_RETRY_SECONDS, self._settings.interval_seconds)
            self._alarm.cycle_at = min(self._alarm.cycle_at, time.monotonic() + retry)
            return False
        return True

    def _log_failure(self, error: Exception) -> None:
        text, at = self._logged
        if str(error) != text or time.monotonic() - at > _REPEAT_LOG_SECONDS:
            self._logged = (str(error), time.monotonic())
            log.error("cycle failed: %s", error, exc_info=not isinstance(error, OsdcError))

    def _leads(self) -> bool:
        """Tell whether we may act. A new term begins with what the last leader remembered."""
        term = self._election.term()
        if term and term != self._term:
            state = self._store.load()
            self._memory, self._cycled_at, self._term = state.memory, state.cycled_at, term
        return bool(term)

    def _cycle(self) -> None:
        fault = self._cache.fault() or self._election.fault
        # After an outage the watches need a moment to catch up.
        trusted, self._was_stale = not (fault or self._was_stale), bool(fault)
        if fault:
            self._alarm.check_burst(Urgency.REFUSED_POD)  # Untainting is safe on any data.
            raise OsdcError(fault)
        if self._leads():
            with self._metrics.duration.time():
                self._lead(may_taint=trusted and time.monotonic() >= self._taints_at)
            self._metrics.count_cycle("success")
        elif not self._election.has_voted:
            self._alarm.cycle_at = min(self._alarm.cycle_at, time.monotonic() + _RETRY_SECONDS)
            return
        if self._logged[0]:
            log.info("working again")
            self._logged = ("", 0.0)
        self._health.succeed()

    def _lead(self, *, may_taint: bool) -> None:
        snapshot = self._cache.snapshot(self._memory)
        plan = planning.plan(snapshot, self._settings, time.time(), may_taint=may_taint)
        self._memory = plan.memory
        self._metrics.show(plan, snapshot)
        self._warn(plan)
        taints = [decision for decision in plan.decisions if decision.action == TAINT]
        failures = self._carry_out([d for d in plan.decisions if d.action != TAINT])
        if taints:
            self._store.save(self._memory, self._cycled_at)
        if may_taint:
            self._taints_at = time.monotonic() + self._settings.interval_seconds
            self._failed_taints = self._taint(taints)
            if self._failed_taints:
                self._taints_at = time.monotonic() + rest_seconds(self._settings)
        # They stand until they are tried again, or the cycles between would look healthy.
        failures += self._failed_taints
        if not failures:
            self._cycled_at = time.time()
        if self._election.term() == self._term:
            self._store.save(self._memory, self._cycled_at)
        _raise_if(failures)

    def _taint(self, taints: Sequence[Decision]) -> list[str]:
        """Taint one node at a time, so that a pending pod never waits behind the rest."""
        failures: list[str] = []
        for decision in taints:
            if self._alarm.stopped or self._cache.fault() or self._election.fault:
                break
            if time.monotonic() >= self._alarm.burst_check_at and self._absorb():
                break  # The plan did not know of this burst.
            failures += self._carry_out([decision])
        return failures

    def _absorb(self) -> bool:
        """Untaint nodes for pending pods, and tell whether there was a burst."""
        self._alarm.burst_check_at = math.inf
        if not (self._cache.has_pending() and self._leads()):
            return False
        snapshot, now = self._cache.snapshot(self._memory), time.time()
        too_young_from = now - self._settings.pending_pod_min_age_seconds
        if any(pod.created_at > too_young_from for pod in snapshot.pending):
            self._alarm.check_burst(Urgency.OTHER_CHANGE)
        plan = planning.absorb(snapshot, self._settings, now)
        if not plan.decisions:
            return False
        self._memory = plan.memory
        failures = self._carry_out(plan.decisions)
        self._store.save(self._memory, self._cycled_at)
        _raise_if(failures)
        return True

    def _carry_out(self, decisions: Sequence[Decision]) -> list[str]:
        if not decisions or self._election.term() != self._term:
            return []
        known = ((d, record) for d in decisions if (record := self._cache.record(d.node)))
        return self._actions.carry_out(known)

    def _warn(self, plan: Plan) -> None:
        """Log each standing warning once."""
        warnings = {f"{kept.node}: {kept.reason}" for kept in plan.kept if kept.cause == "guard"}
        if self._cache.lacks_karpenter():
            warnings.add(NO_KARPENTER)
        for warning in sorted(warnings - self._warned):
            log.warning("%s", warning)
        self._warned = warnings


def _raise_if(failures: Sequence[str]) -> None:
    if failures:
        raise OsdcError(wording.listing(failures, most=3))
