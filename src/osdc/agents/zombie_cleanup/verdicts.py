"""Which pods are zombies. No I/O."""

from collections.abc import Iterable
from datetime import datetime
from enum import Enum, auto
from typing import Annotated

import msgspec

JOB_POD_LABEL = "runner-pod"
"""The container hooks put their runner's name on a job pod under this label."""

_CONTROLLERS = {"ReplicaSet", "DaemonSet", "StatefulSet", "Job"}
_FINISHED = {"Succeeded", "Failed"}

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


class _Owner(msgspec.Struct):
    kind: str


class Metadata(msgspec.Struct, rename="camel"):
    name: str
    uid: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    owner_references: tuple[_Owner, ...] = ()


class _PodStatus(msgspec.Struct, frozen=True):
    phase: str = "Unknown"


class Pod(msgspec.Struct):
    metadata: Metadata
    status: _PodStatus = _PodStatus()

    @property
    def runner_name(self) -> str:
        """Return the runner that this is a job pod of, or nothing."""
        return self.metadata.labels.get(JOB_POD_LABEL, "")

    def age_hours(self, now: float) -> float:
        created = self.metadata.creation_timestamp
        return (now - created.timestamp()) / 3600 if created else 0


class _RunnerStatus(msgspec.Struct, rename="camel", frozen=True):
    job_id: str = ""
    job_request_id: int = 0
    """What older versions of ARC set instead."""


class Runner(msgspec.Struct):
    """An EphemeralRunner. Its pod has the same name."""

    metadata: Metadata
    status: _RunnerStatus = _RunnerStatus()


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
        live = [pod for pod in pods if pod.status.phase not in _FINISHED]
        self._live = {pod.metadata.name for pod in live}
        self._busy = {pod.runner_name for pod in live} | {
            r.metadata.name for r in runners or () if r.status.job_id or r.status.job_request_id
        }
        self._can_tell = runners is not None
        self._settings = settings
        self._now = now

    def verdict(self, pod: Pod) -> Verdict:
        metadata, settings = pod.metadata, self._settings
        if any(owner.kind in _CONTROLLERS for owner in metadata.owner_references):
            return Verdict.MANAGED
        age = pod.age_hours(self._now)
        pending = pod.status.phase == "Pending"
        limit = settings.pending_max_age_hours if pending else settings.running_max_age_hours
        if age <= limit or metadata.deletion_timestamp or pod.status.phase in _FINISHED:
            return Verdict.WITHIN_LIMIT
        if not self._can_tell:
            return Verdict.CANNOT_TELL
        busy = metadata.name in self._busy
        if not busy and pod.runner_name not in self._live:
            return Verdict.ZOMBIE
        if age > settings.busy_max_age_hours:
            return Verdict.BUSY_TOO_LONG
        return Verdict.BUSY_RUNNER if busy else Verdict.JOB_OF_LIVE_RUNNER


def most_deletions(pods: int) -> int:
    """Bound one run, so that a fault of ours cannot empty the fleet."""
    return max(10, pods // 10)
