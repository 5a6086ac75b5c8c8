"""Cure ARC's drift, and keep looking until it stays cured. ARC lets running jobs finish."""

import time
from collections.abc import Callable
from typing import NamedTuple

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.kinds import Kind
from osdc.cluster import arc_faults, outages
from osdc.cluster.arc_faults import Drift
from osdc.cluster.snapshot import Snapshot
from osdc.cluster.target import Target
from osdc.model import names, progress
from osdc.model.arc import chart
from osdc.model.errors import OsdcError
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, being_deleted, by_name, dig
from osdc.operate.outcome import Done, Outcome

_DELETIONS_PER_NAME = 3


class Patience(NamedTuple):
    """In seconds."""

    controller: float = 300
    answer: float = 60
    """For ARC to register a scale set, and again for the last fault to go."""
    calm: float = 30
    """Without a fault, since a listener that GitHub refuses runs for a moment first."""
    poll: float = 2
    between_deletions: float = 0.5
    """A burst of new listeners can use up a subnet's addresses."""

    @classmethod
    def of(cls, target: Target, timeout: float | None = None) -> "Patience":
        usual = cls(calm=2, poll=0.5) if target.has_stand_ins else cls()
        return usual if timeout is None else usual._replace(controller=timeout, answer=timeout)


def heal(target: Target, only: str, patience: Patience, *, dry_run: bool = False) -> Outcome:
    healer = _Healer(target, only, patience)
    faults = healer.detect()
    if dry_run:
        for fault in faults:
            cure = _cure(fault)
            detail = f"{fault.message}; {cure or _by_hand(fault, target)}"
            healer.outcome.add(*_subject(fault), "changed" if cure else "failed", detail)
    elif faults:
        for fault in faults:
            progress.show(f"{fault.message}\n  cure: {_cure(fault) or 'not by healing'}")
        terminal.require_confirmation(f"Heal ARC on {target.cluster_id}?")
        healer.run(faults)
    return healer.outcome


def _subject(fault: Drift) -> tuple[str, str]:
    if fault.scale_set:
        return kinds.SCALE_SET.name, fault.scale_set
    return kinds.DEPLOYMENT.name, chart.CONTROLLER


def _cure(fault: Drift) -> str:
    steps = {
        "restart the controller": fault.restart_controller,
        "register the scale set again": fault.register,
        "replace the runner set": fault.runner_set,
        "replace the listener": fault.listener or fault.runner_set,
    }
    return ", ".join(step for step, needed in steps.items() if needed)


def _by_hand(fault: Drift, target: Target) -> str:
    return f"healing cannot cure that: {fault.finding(target.cluster_id).fix}"


class _Healer:
    def __init__(self, target: Target, only: str, patience: Patience) -> None:
        self._target = target
        self._client = target.client
        self._only = only
        self._patience = patience
        self._registered: set[str] = set()
        self._given_up: set[str] = set()
        self._deleted: dict[str, set[str]] = {}
        self.outcome = Outcome()

    def detect(self) -> list[Drift]:
        return arc_faults.detect(Snapshot(self._client, *arc_faults.LISTINGS), self._only)

    def run(self, faults: list[Drift]) -> None:
        if not faults[0].scale_set:
            self.outcome.attempt(*_subject(faults[0]), lambda: self._restart(faults[0]))
            # One replica is enough to heal with, unless a restart has just gone wrong.
            if self.outcome.failures and (faults[0].severity == "error" or not faults[0].other_fix):
                return
            self._given_up |= {""} if self.outcome.failures else set()
            faults = [fault for fault in self.detect() if fault.scale_set not in self._given_up]
        last_change = last_fault = time.monotonic()
        while True:
            if self._treat(faults):
                last_change = last_fault = time.monotonic()
            time.sleep(self._patience.poll)
            faults = [fault for fault in self.detect() if fault.scale_set not in self._given_up]
            now = time.monotonic()
            last_fault = now if faults else last_fault
            if not faults and (now - last_fault >= self._patience.calm or self._given_up):
                return
            if faults and now - last_change >= self._patience.answer:
                break
        for fault in faults:
            self.outcome.add(*_subject(fault), "failed", self._why_it_remains(fault))

    def _why_it_remains(self, fault: Drift) -> str:
        if fault.rule == "runner-set-missing" and self._only_leaving_runner_sets(fault.scale_set):
            return "ARC keeps the old runner set until its jobs end; run this again then"
        advice = f"; {_by_hand(fault, self._target)}" if fault.other_fix else ""
        return f"not cured: {fault.message}{advice}"

    def _wait_for(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() >= deadline:
                return False
            time.sleep(self._patience.poll)
        return True

    def _restart(self, fault: Drift) -> Done:
        if not fault.restart_controller:
            raise OsdcError(f"{fault.message}; {_by_hand(fault, self._target)}")
        stamp = {"kubectl.kubernetes.io/restartedAt": times.timestamp(time.time())}
        change = {"spec": {"template": {"metadata": {"annotations": stamp}}}}
        self._client.patch(kinds.DEPLOYMENT, chart.CONTROLLER, change, names.ARC_NAMESPACE)

        def rolled_out() -> bool:
            found = self._client.get(kinds.DEPLOYMENT, chart.CONTROLLER, names.ARC_NAMESPACE) or {}
            status = found.get("status", {})
            return (
                not outages.unready(found)
                and status.get("observedGeneration") == found["metadata"]["generation"]
                and status.get("updatedReplicas") == status.get("replicas")
            )

        progress.say("waiting for the controller to restart")
        if not self._wait_for(rolled_out, self._patience.controller):
            raise OsdcError(
                f"restarted, but not ready after {self._patience.controller:g} s; look at "
                f"`kubectl -n {names.ARC_NAMESPACE} describe deployment {chart.CONTROLLER}`"
            )
        return "changed", "restart the controller"

    def _treat(self, faults: list[Drift]) -> bool:
        """Do what has not been tried yet, and tell whether there was any such thing."""
        before = len(self.outcome.results)
        faults = [fault for fault in faults if fault.severity != "note"]
        # While ARC replaces what we deleted, a scale set has no listener for a moment.
        to_register = {
            fault.scale_set
            for fault in faults
            if fault.register and (fault.listener or fault.scale_set not in self._deleted)
        }
        renewed = self._register(to_register - self._registered)
        now = Snapshot(self._client, Snapshot.listeners, Snapshot.runner_sets)
        listeners = arc_faults.listeners_by_scale_set(now)
        for name in sorted({fault.scale_set for fault in faults} - self._given_up):
            own = [fault for fault in faults if fault.scale_set == name]
            runner_sets = [fault.runner_set for fault in own if fault.runner_set]
            if name in renewed:
                runner_sets = [
                    found
                    for found in now.runner_sets
                    if arc_faults.owner_of(found) == name
                    and arc_faults.runner_set_id(found) != renewed[name]
                ]
            # A listener knows its runner set by name, so even a healthy one goes with it.
            if runner_sets or name in renewed:
                doomed = listeners.get(name, [])
            else:
                doomed = [f.listener for f in own if f.listener and self._worth_replacing(f)]
            self._delete(name, kinds.RUNNER_SET, runner_sets)
            self._delete(name, kinds.LISTENER, doomed)
        return len(self.outcome.results) > before

    def _worth_replacing(self, fault: Drift) -> bool:
        if fault.rule == "listener-down":
            return fault.scale_set not in self._deleted
        if fault.rule == "runner-set-missing":
            # ARC would point the next listener at the same runner set.
            return not self._only_leaving_runner_sets(fault.scale_set)
        return fault.rule != "scale-set-forgotten"

    def _only_leaving_runner_sets(self, name: str) -> bool:
        own = [r for r in Snapshot(self._client).runner_sets if arc_faults.owner_of(r) == name]
        return bool(own) and all(map(being_deleted, own))

    def _register(self, wanted: set[str]) -> dict[str, int]:
        """Have ARC ask GitHub for these scale sets' ids again, and return those that came."""
        if not wanted:
            return {}
        self._registered |= wanted
        ids: dict[str, int] = {}

        def forget(name: str) -> Done:
            change = {"metadata": {"annotations": {arc_faults.ID_ANNOTATION: None}}}
            self._client.patch(kinds.SCALE_SET, name, change, names.RUNNER_NAMESPACE)
            return "waiting", ""

        asked = Outcome()
        asked.each(kinds.SCALE_SET.name, ((name, name) for name in sorted(wanted)), forget)
        self.outcome.results += asked.failures
        waiting = wanted - {failure.name for failure in asked.failures}

        def all_answered() -> bool:
            for name, found in by_name(Snapshot(self._client).scale_sets).items():
                if name in waiting and (given := arc_faults.scale_set_id(found)):
                    ids[name] = given
            return len(ids) == len(waiting)

        progress.say("waiting for ARC to register with GitHub")
        self._wait_for(all_answered, self._patience.answer)
        for name in sorted(waiting):
            if name in ids:
                detail = f"register again, as id {ids[name]}"
                self.outcome.add(kinds.SCALE_SET.name, name, "changed", detail)
            else:
                detail = (
                    f"no id from GitHub after {self._patience.answer:g} s, so its runner sets are "
                    "kept; the controller's log names the cause, often the credential or the group"
                )
                self.outcome.add(kinds.SCALE_SET.name, name, "failed", detail)
        self._given_up |= wanted - set(ids)
        return ids

    def _delete(self, scale_set: str, kind: Kind, doomed: list[Manifest]) -> None:
        for found in doomed:
            name, uid = found["metadata"]["name"], found["metadata"]["uid"]
            done = self._deleted.setdefault(scale_set, set())
            times_tried = sum(result.name == name for result in self.outcome.results)
            if uid in done or being_deleted(found) or times_tried >= _DELETIONS_PER_NAME:
                continue
            done.add(uid)
            try:
                self._client.delete(kind, name, dig(found, "metadata", "namespace"), uid=uid)
            except KubeError as error:
                # A conflict means that ARC has already replaced it.
                if error.status != 409:
                    self.outcome.add(kind.name, name, "failed", str(error))
                    self._given_up.add(scale_set)
                    return
            self.outcome.add(kind.name, name, "changed", "delete, for ARC to create anew")
            time.sleep(self._patience.between_deletions)
