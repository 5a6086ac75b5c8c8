"""A scale set's runners: as many as its listener asks for, each gone after one job."""

from collections.abc import Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.model.kube.manifests import Manifest, dig
from osdc.sandbox.jobs import Job
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.arc import builders, hooks
from osdc.sandbox.stand_ins.arc.github import GitHub
from osdc.sandbox.stand_ins.world import Obstacle, World

_STARTING = Obstacle("its runner pod is starting", lasting=False)


def is_busy(runner: Manifest) -> bool:
    return bool(dig(runner, "status", "jobId"))


def counts(runners: Sequence[Manifest]) -> dict[str, int]:
    running = sum(dig(runner, "status", "phase") == "Running" for runner in runners)
    return {"runningEphemeralRunners": running, "pendingEphemeralRunners": len(runners) - running}


class Runners:
    def __init__(self, world: World, github: GitHub) -> None:
        self._world = world
        self._github = github

    def _pod(self, runner: Manifest) -> Manifest | None:
        return self._world.get(kinds.POD, reading.name(runner), reading.namespace(runner))

    def tend(self) -> list[Manifest]:
        """Give each runner its pod, and remove those that are done. Return the others."""
        world, kept = self._world, []
        working = {job.runner for job in self._github.open.values()}
        for runner in world.all(kinds.RUNNER):
            done = is_busy(runner) or reading.deleting(runner)
            with world.handling(runner):
                if done and reading.name(runner) not in working:
                    self._remove(runner)
                else:
                    kept.append(runner)
                    kept[-1] = runner if done else self._keep_pod(runner)
        return kept

    def _remove(self, runner: Manifest) -> None:
        world, name = self._world, reading.name(runner)
        job_pod = world.get(kinds.POD, hooks.job_pod_name(name), reading.namespace(runner))
        if job_pod and reading.labels(job_pod).get(hooks.RUNNER_POD) == name:
            world.delete(job_pod)
        if pod := self._pod(runner):
            world.delete(pod)
        world.release(runner, *builders.RUNNER_FINALIZERS)
        world.delete(runner)

    def _keep_pod(self, runner: Manifest) -> Manifest:
        world, pod = self._world, self._pod(runner)
        if pod and reading.ended(pod):
            world.delete(pod)
        try:
            pod = pod or world.create(builders.runner_pod(runner))
        except KubeError as error:
            world.obstacles[reading.uid(runner)] = Obstacle(f"its runner pod is refused: {error}")
            raise
        status = {"phase": reading.phase(pod), "ready": reading.ready(pod)}
        return world.set_status(runner, {**status, "runnerName": reading.name(runner)})

    def _obstacle(self, runner: Manifest) -> Obstacle:
        pod = self._pod(runner)
        refusal = self._world.obstacles.get(reading.uid(runner), _STARTING)
        return self._github.pod_obstacle(pod, "runner") if pod else refusal

    def scale(
        self,
        listener: Manifest,
        runner_set: Manifest,
        runners: Sequence[Manifest],
        jobs: Sequence[Job],
    ) -> None:
        """Do what a working listener brings about, given the scale set's unfinished jobs."""
        world, cap = self._world, listener["spec"]["maxRunners"]
        wanted = min(cap, listener["spec"]["minRunners"] + len(jobs))
        if runner_set["spec"].get("replicas") != wanted:
            change = {"replicas": wanted, "patchID": runner_set["spec"]["patchID"] + 1}
            runner_set = world.patch(runner_set, {"spec": change})
        idle = [r for r in runners if not is_busy(r) and not reading.deleting(r)]
        idle.sort(key=lambda runner: not dig(runner, "status", "ready"))
        room = max(0, wanted - sum(map(is_busy, runners)))
        for surplus in idle[room:]:
            world.delete(surplus)
        idle = idle[:room] + [
            world.create(builders.runner(runner_set)) for _ in range(room - len(idle))
        ]
        queued = [job for job in jobs if not job.runner]
        for job, runner in zip(queued, idle, strict=False):
            if dig(runner, "status", "ready"):
                self._github.assign(job, runner)
            else:
                self._github.explain(job, self._obstacle(runner))
        ahead = [self._github.open[job.name] for job in jobs[:cap]]
        capped = Obstacle(f"maxRunners is {cap}", lasting=all(job.stuck for job in ahead))
        for job in queued[len(idle) :]:
            self._github.explain(job, capped)
