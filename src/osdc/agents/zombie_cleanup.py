"""Delete the pods among the runners that have outlived any job. In doubt, keep."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from http.client import HTTPException
from typing import Annotated

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, push_to_gateway

from osdc.agents import upkeep
from osdc.agents.upkeep import log
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model.arc.runners import Runner
from osdc.model.kube.pods import RUNNER_POD_LABEL, Pod

_PREFIX = "zombie_cleanup"
_TIMEOUT_SECONDS = 10
_GAUGES = {
    "pods_total": "Pods in the namespace",
    "zombies_found": "Pods past their limit",
    "pods_deleted": "Zombies deleted",
    "pods_failed": "Zombies that could not be deleted",
    "pods_skipped": "Zombies left for the next run by the cap",
    "pods_managed_skipped": "Pods left to their controller",
    "duration_seconds": "Length of the run",
    "oldest_zombie_age_hours": "Age of the oldest zombie",
    "runner_pods_busy_skipped": "Old runners kept because they have a job",
    "job_pods_protected": "Old job pods kept because their runner lives",
    "failsafe_protected": "Old pods kept because EphemeralRunners could not be read",
    "ephemeralrunner_read_errors": "Failed attempts to list EphemeralRunners",
    "recheck_skipped": "Zombies kept after a second look",
    "busy_hardcap_deletions_total": "Pods deleted in spite of a job",
}
_CONTROLLERS = {"ReplicaSet", "DaemonSet", "StatefulSet", "Job"}

Hours = Annotated[float, msgspec.Meta(gt=0)]


class Settings(msgspec.Struct, rename="upper", frozen=True):
    target_namespace: Annotated[str, msgspec.Meta(min_length=1)] = "arc-runners"
    pending_max_age_hours: Hours = 24
    running_max_age_hours: Hours = 24
    busy_max_age_hours: Hours = 48
    dry_run: bool = False
    pushgateway_url: str = ""

    def __post_init__(self) -> None:
        if self.busy_max_age_hours < self.running_max_age_hours:
            raise ValueError("BUSY_MAX_AGE_HOURS is below RUNNING_MAX_AGE_HOURS")


def runner_of(pod: Pod) -> str:
    """Return the runner that this is a job pod of, in whichever namespace is swept."""
    return pod.labels.get(RUNNER_POD_LABEL, "")


def age_hours(pod: Pod, now: float) -> float:
    return pod.metadata.age(now) / 3600


class Verdict(Enum):
    MANAGED = auto()
    WITHIN_LIMIT = auto()
    BUSY_RUNNER = auto()
    JOB_OF_LIVE_RUNNER = auto()
    CANNOT_TELL = auto()
    ZOMBIE = auto()
    BUSY_TOO_LONG = auto()

    @property
    def deletes(self) -> bool:
        return self in (Verdict.ZOMBIE, Verdict.BUSY_TOO_LONG)


_COUNTED = {
    Verdict.MANAGED: "pods_managed_skipped",
    Verdict.BUSY_RUNNER: "runner_pods_busy_skipped",
    Verdict.JOB_OF_LIVE_RUNNER: "job_pods_protected",
    Verdict.CANNOT_TELL: "failsafe_protected",
}


class Judge:
    """Judges pods by one reading of the namespace. `runners` is None if they could not be read."""

    def __init__(
        self, pods: Iterable[Pod], runners: Iterable[Runner] | None, settings: Settings, now: float
    ) -> None:
        live = [pod for pod in pods if not pod.finished]
        self._live = {pod.name for pod in live}
        self._busy = {runner_of(pod) for pod in live} | {r.name for r in runners or () if r.busy}
        self._can_tell = runners is not None
        self._settings = settings
        self._now = now

    def verdict(self, pod: Pod) -> Verdict:
        metadata, settings = pod.metadata, self._settings
        if any(owner.kind in _CONTROLLERS for owner in metadata.owner_references):
            return Verdict.MANAGED
        age = age_hours(pod, self._now)
        pending = pod.status.phase == "Pending"
        limit = settings.pending_max_age_hours if pending else settings.running_max_age_hours
        if age <= limit or not pod.active:
            return Verdict.WITHIN_LIMIT
        if not self._can_tell:
            return Verdict.CANNOT_TELL
        busy = metadata.name in self._busy
        if not busy and runner_of(pod) not in self._live:
            return Verdict.ZOMBIE
        if age > settings.busy_max_age_hours:
            return Verdict.BUSY_TOO_LONG
        return Verdict.BUSY_RUNNER if busy else Verdict.JOB_OF_LIVE_RUNNER


def most_deletions(pods: int) -> int:
    """Bound one run, so that a fault of ours cannot empty the fleet."""
    return max(10, pods // 10)


def push(url: str, figures: Mapping[str, float], *, succeeded: bool) -> None:
    """A gateway that is down only warns."""
    registry = CollectorRegistry()
    runs = Counter("runs", "Runs by outcome", ["status"], namespace=_PREFIX, registry=registry)
    runs.labels("success" if succeeded else "failure").inc()
    for name, meaning in _GAUGES.items():
        Gauge(name, meaning, namespace=_PREFIX, registry=registry).set(figures.get(name, 0))
    try:
        push_to_gateway(url, "zombie-cleanup", registry, timeout=_TIMEOUT_SECONDS)
    except (OSError, HTTPException) as error:
        log.warning("cannot push metrics to %s: %s", url, error)


class Sweep:
    """One run: judge every pod, then look at each zombie again and delete it."""

    def __init__(
        self, client: KubeClient, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self._client = client
        self._settings = settings
        self._namespace = settings.target_namespace
        self._clock = clock
        self.figures: dict[str, float] = defaultdict(float)

    def run(self) -> bool:
        """Tell whether the run could do all that it should."""
        pods = self._pods()
        zombies = self._find(pods)
        most = most_deletions(len(pods))
        self.figures["pods_skipped"] = len(zombies[most:])
        log.info("pods: %d; zombies: %d; most for one run: %d", len(pods), len(zombies), most)
        for zombie in zombies[:most]:
            self._remove(zombie)
        return not (self.figures["pods_failed"] or self.figures["ephemeralrunner_read_errors"])

    def _pods(self, labels: str = "", fields: str = "") -> list[Pod]:
        return self._client.list_as(Pod, kinds.POD, self._namespace, labels=labels, fields=fields)

    def _runners(self, fields: str = "") -> list[Runner]:
        return self._client.list_as(Runner, kinds.RUNNER, self._namespace, fields=fields)

    def _find(self, pods: list[Pod]) -> list[Pod]:
        """Return the zombies, oldest first."""
        try:
            runners = self._runners()
        except KubeError as error:
            log.error("keeping every pod, as it is unknown which runners have a job: %s", error)
            self.figures["ephemeralrunner_read_errors"] += 1
            runners = None
        now = self._clock()
        judge = Judge(pods, runners, self._settings, now)
        zombies = []
        for pod in sorted(pods, key=lambda pod: -age_hours(pod, now)):
            verdict = judge.verdict(pod)
            if verdict.deletes:
                zombies.append(pod)
            elif verdict in _COUNTED:
                self.figures[_COUNTED[verdict]] += 1
        self.figures.update(
            pods_total=len(pods),
            zombies_found=len(zombies),
            oldest_zombie_age_hours=age_hours(zombies[0], now) if zombies else 0,
        )
        return zombies

    def _second_look(self, zombie: Pod) -> Verdict:
        """An idle runner may take a job at any age, also since the first look."""
        name = zombie.name
        itself = self._pods(fields=f"metadata.name={name}")
        if not itself:
            return Verdict.WITHIN_LIMIT
        related = self._pods(labels=f"{RUNNER_POD_LABEL}={name}")
        if runner := runner_of(zombie):
            related += self._pods(fields=f"metadata.name={runner}")
        runners = self._runners(f"metadata.name={name}")
        return Judge(itself + related, runners, self._settings, self._clock()).verdict(itself[0])

    def _remove(self, zombie: Pod) -> None:
        name = zombie.name
        try:
            verdict = self._second_look(zombie)
        except KubeError as error:
            log.warning("cannot look at %s again: %s", name, error)
            verdict = Verdict.CANNOT_TELL
        about = f"{name}, {zombie.status.phase} and {age_hours(zombie, self._clock()):.1f} h old"
        if not verdict.deletes:
            log.info("kept %s after a second look", name)
            self.figures["recheck_skipped"] += 1
        elif self._settings.dry_run:
            log.info("would delete %s", about)
        elif self._delete(zombie):
            log.info("deleted %s", about)
            self.figures["busy_hardcap_deletions_total"] += verdict is Verdict.BUSY_TOO_LONG

    def _delete(self, zombie: Pod) -> bool:
        metadata = zombie.metadata
        try:
            self._client.delete(kinds.POD, metadata.name, self._namespace, uid=metadata.uid)
        except KubeError as error:
            log.error("cannot delete %s: %s", metadata.name, error)
            # A conflict means that a new pod has taken the name.
            self.figures["recheck_skipped" if error.status == 409 else "pods_failed"] += 1
            return False
        self.figures["pods_deleted"] += 1
        return True


def run(settings: Settings) -> bool:
    started, succeeded = time.monotonic(), False
    with upkeep.connect() as client:
        sweep = Sweep(client, settings)
        try:
            succeeded = sweep.run()
        finally:
            if settings.pushgateway_url:
                figures = {**sweep.figures, "duration_seconds": time.monotonic() - started}
                push(settings.pushgateway_url, figures, succeeded=succeeded)
    return succeeded


if __name__ == "__main__":
    sys.exit(upkeep.run(Settings, run))
