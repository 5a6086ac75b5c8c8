"""Which pods are zombies. No I/O."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Annotated

import msgspec

from osdc.model.arc.runners import Runner
from osdc.model.kube.pods import RUNNER_POD_LABEL, Pod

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
