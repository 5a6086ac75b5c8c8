"""ARC: a queued job gets its pods in turn. Those after the first must start before a timeout."""

import math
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
        kinds: list[Kind],
        timings: Timings,
        clock: Clock,
        scheduler: Scheduler,
        meter: Meter,
        seed: int,
    ) -> None:
        self.runner = runner
        self.kinds = kinds
        self.timings = timings
        self.clock = clock
        self.scheduler = scheduler
        self.meter = meter
        self.tally = meter.tally(runner)
        self._cap = runner.cap if kinds[0].offerings else 0
        self._random = Random(f"{seed} {runner.name}")
        self._queue: deque[_Job] = deque()
        self._active = 0
        self._placeholders: list[list[Pod]] = []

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
        """Hold capacity for the pods of this many jobs."""
        while len(self._placeholders) > jobs:
            for pod in self._placeholders.pop():
                self.scheduler.delete(pod)
        while len(self._placeholders) < jobs:
            name, now = self.runner.name, self.clock.now
            self._placeholders.append([Pod(kind, name, now) for kind in self.kinds])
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
    __slots__ = ("_deadline", "_pods", "_pull_seconds", "_seconds", "_set", "_starts", "queued_at")

    def __init__(self, scale_set: ScaleSet, seconds: float, pull_seconds: float) -> None:
        self.queued_at = scale_set.clock.now
        self._set = scale_set
        self._seconds = seconds
        self._pull_seconds = pull_seconds
        self._pods: list[Pod] = []
        self._starts = False
        self._deadline = math.inf

    def _submit(self) -> None:
        owner = self._set
        pod = Pod(owner.kinds[len(self._pods)], owner.runner.name, owner.clock.now, self._on_bound)
        self._pods.append(pod)
        owner.scheduler.submit(pod)

    def create_runner_pod(self) -> None:
        owner = self._set
        self._submit()
        if not self._pods[0].node:
            # Under a pool's limits, its node may never come.
            left = self.queued_at + QUEUE_LIMIT_SECONDS - owner.clock.now
            owner.clock.after(left, _Job._give_up, self)

    def _give_up(self) -> None:
        if self._pods and not self._pods[0].node:
            self._set.meter.failed(self._set.tally, QUEUE_LIMIT_SECONDS, timed_out=False)
            self._delete_pods()

    def _on_bound(self, node: Node) -> None:
        owner, made = self._set, len(self._pods)
        now, timings, works = owner.clock.now, owner.timings, made == len(owner.kinds)
        image = owner.runner.name if works else _RUNNER_IMAGE
        pull = self._pull_seconds if works else timings.runner_image_pull
        wait = max(0.0, node.images.setdefault(image, now + pull) - now)
        if made == 1:
            wait += timings.runner_start
        if now + wait <= self._deadline:
            self._starts = works
            owner.clock.after(wait, _Job._start if works else _Job._create_next_pod, self)

    def _create_next_pod(self) -> None:
        owner = self._set
        self._deadline = owner.clock.now + owner.timings.prepare_timeout
        self._submit()
        if not self._starts:
            owner.clock.after(owner.timings.prepare_timeout, _Job._time_out, self)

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
