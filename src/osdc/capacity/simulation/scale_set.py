"""ARC: a queued job gets a runner pod, then a job pod, which must start before the timeout."""

from collections import deque
from random import Random

from osdc.capacity.setup import Runner, Timings
from osdc.capacity.simulation.cluster import Clock, Kind, Node, Pod
from osdc.capacity.simulation.meter import Meter
from osdc.capacity.simulation.scheduler import Scheduler

QUEUE_LIMIT_SECONDS = 86_400
"""GitHub fails a job that no runner takes for this long."""

_RUNNER_IMAGE = ""


class ScaleSet:
    def __init__(
        self,
        runner: Runner,
        kinds: tuple[Kind, Kind],
        timings: Timings,
        clock: Clock,
        scheduler: Scheduler,
        meter: Meter,
        seed: int,
    ) -> None:
        self.runner = runner
        self.pod_kind, self.job_kind = kinds
        self.timings = timings
        self.clock = clock
        self.scheduler = scheduler
        self.meter = meter
        self.tally = meter.tally(runner)
        self._cap = runner.cap if self.pod_kind.offerings else 0
        self._random = Random(f"{seed} {runner.name}")
        self._queue: deque[_Job] = deque()
        self._active = 0
        self._placeholders: list[tuple[Pod, Pod]] = []

    def queue(self, seconds: float) -> None:
        self.meter.queued(self.tally)
        if self._cap == 0:
            self.meter.failed(self.tally, QUEUE_LIMIT_SECONDS, timed_out=False)
            return
        # Drawn for every job, so that two configurations see the same images.
        share = self._random.uniform(self.timings.quickest_pull_share, 1)
        self._queue.append(_Job(self, seconds, share * self.timings.image_pull))
        self._admit()

    def keep_warm(self, jobs: int) -> None:
        """Hold capacity for this many jobs and their runner pods."""
        while len(self._placeholders) > jobs:
            for pod in self._placeholders.pop():
                self.scheduler.delete(pod)
        while len(self._placeholders) < jobs:
            name, now = self.runner.name, self.clock.now
            self._placeholders.append(
                (Pod(self.pod_kind, name, now), Pod(self.job_kind, name, now))
            )
            for pod in self._placeholders[-1]:
                self.scheduler.submit(pod)

    def retire_runner(self) -> None:
        self._active -= 1
        self._admit()

    def _admit(self) -> None:
        while self._queue and (self._cap is None or self._active < self._cap):
            job = self._queue.popleft()
            if self.clock.now - job.queued_at > QUEUE_LIMIT_SECONDS:
                self.meter.failed(self.tally, QUEUE_LIMIT_SECONDS, timed_out=False)
            else:
                self._active += 1
                job.create_runner_pod()


class _Job:
    __slots__ = ("_pods", "_pull_seconds", "_seconds", "_set", "_starts", "queued_at")

    def __init__(self, scale_set: ScaleSet, seconds: float, pull_seconds: float) -> None:
        self.queued_at = scale_set.clock.now
        self._set = scale_set
        self._seconds = seconds
        self._pull_seconds = pull_seconds
        self._pods: list[Pod] = []
        self._starts = False

    def create_runner_pod(self) -> None:
        owner = self._set
        self._pods.append(Pod(owner.pod_kind, owner.runner.name, owner.clock.now, self._register))
        owner.scheduler.submit(self._pods[0])
        if not self._pods[0].node:
            # Under a pool's limits, its node may never come.
            left = self.queued_at + QUEUE_LIMIT_SECONDS - owner.clock.now
            owner.clock.after(left, _Job._give_up, self)

    def _give_up(self) -> None:
        if self._pods and not self._pods[0].node:
            self._set.meter.failed(self._set.tally, QUEUE_LIMIT_SECONDS, timed_out=False)
            self._delete_pods()

    def _until_pulled(self, node: Node, image: str, seconds: float) -> float:
        now = self._set.clock.now
        return max(0.0, node.images.setdefault(image, now + seconds) - now)

    def _register(self, node: Node) -> None:
        timings = self._set.timings
        pull = self._until_pulled(node, _RUNNER_IMAGE, timings.runner_image_pull)
        self._set.clock.after(pull + timings.runner_start, _Job._create_job_pod, self)

    def _create_job_pod(self) -> None:
        owner = self._set
        self._pods.append(Pod(owner.job_kind, owner.runner.name, owner.clock.now, self._prepare))
        owner.scheduler.submit(self._pods[1])
        if not self._starts:
            owner.clock.after(owner.timings.prepare_timeout, _Job._time_out, self)

    def _prepare(self, node: Node) -> None:
        owner = self._set
        pull = self._until_pulled(node, owner.runner.name, self._pull_seconds)
        if owner.clock.now + pull <= self._pods[1].created_at + owner.timings.prepare_timeout:
            self._starts = True
            owner.clock.after(pull, _Job._start, self)

    def _time_out(self) -> None:
        if not self._starts:
            owner = self._set
            owner.meter.failed(owner.tally, owner.clock.now - self.queued_at, timed_out=True)
            self._delete_pods()

    def _start(self) -> None:
        owner = self._set
        owner.meter.started(owner.tally, owner.clock.now - self.queued_at)
        owner.clock.after(self._seconds, _Job._finish, self)

    def _finish(self) -> None:
        self._set.meter.finished(self._set.tally, self._seconds)
        self._delete_pods()

    def _delete_pods(self) -> None:
        while self._pods:
            self._set.scheduler.delete(self._pods.pop())
        self._set.retire_runner()
