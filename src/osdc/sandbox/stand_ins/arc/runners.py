"""A scale set's runners: as many as its listener asks for, each gone after one job."""

from collections.abc import Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.model import wording
from osdc.model.arc.job_needs import ROLES
from osdc.model.arc.runners import Runner
from osdc.model.arc.scale_sets import Listener, RunnerSet
from osdc.model.kube.pods import Pod
from osdc.sandbox.jobs import Job
from osdc.sandbox.stand_ins.arc import builders, hooks
from osdc.sandbox.stand_ins.arc.github import GitHub
from osdc.sandbox.stand_ins.world import Obstacle, World

_STARTING = Obstacle("its runner pod is starting", lasting=False)


def counts(runners: Sequence[Runner]) -> dict[str, int]:
    counted = [runner for runner in runners if runner.counts_against_cap]
    running = sum(runner.status.phase == "Running" for runner in counted)
    failed = sum(runner.failed for runner in counted)
    return {
        "runningEphemeralRunners": running,
        "failedEphemeralRunners": failed,
        "pendingEphemeralRunners": len(counted) - running - failed,
    }


class Runners:
    def __init__(self, world: World, github: GitHub) -> None:
        self._world = world
        self._github = github

    def tend(self) -> list[Runner]:
        """Give each runner its pod, and remove those that are done. Return the others."""
        world, kept = self._world, []
        working = {job.runner for job in self._github.open.values()}
        for runner in world.views(Runner, kinds.RUNNER):
            done = runner.busy or runner.deleting
            with world.handling(runner):
                if done and runner.name not in working:
                    self._remove(runner)
                else:
                    kept.append(runner)
                    kept[-1] = runner if done or runner.finished else self._keep_pod(runner)
        return kept

    def _remove(self, runner: Runner) -> None:
        world = self._world
        for pod in filter(None, (hooks.find(world, runner.name, role) for role in reversed(ROLES))):
            world.delete(pod)
        world.release(runner, *builders.RUNNER_FINALIZERS)
        world.delete(runner)

    def _keep_pod(self, runner: Runner) -> Runner:
        world, pod = self._world, hooks.find(self._world, runner.name, "runner")
        if pod and pod.finished:
            world.delete(pod)
            return runner
        try:
            pod = pod or world.view(Pod, world.create(builders.runner_pod(world.whole(runner))))
        except KubeError as error:
            world.obstacles[runner.uid] = Obstacle(f"its runner pod is refused: {error}")
            raise
        status = {"phase": pod.status.phase, "ready": pod.ready, "runnerName": runner.name}
        return world.view(Runner, world.set_status(runner, status))

    def _obstacle(self, runner: Runner) -> Obstacle:
        pod = hooks.find(self._world, runner.name, "runner")
        refusal = self._world.obstacles.get(runner.uid, _STARTING)
        return self._github.pod_obstacle(pod, "runner") if pod else refusal

    def scale(
        self,
        listener: Listener,
        runner_set: RunnerSet,
        runners: Sequence[Runner],
        jobs: Sequence[Job],
    ) -> None:
        """Do what a working listener brings about, given the scale set's unfinished jobs."""
        world, cap = self._world, listener.spec.max_runners
        wanted = listener.wanted_runners(len(jobs))
        if runner_set.spec.replicas != wanted:
            change = {"replicas": wanted, "patchID": runner_set.spec.patch_id + 1}
            world.patch(runner_set, {"spec": change})
        counted = [runner for runner in runners if runner.counts_against_cap]
        idle = [runner for runner in counted if not runner.busy and not runner.failed]
        idle.sort(key=lambda runner: not runner.status.ready)
        free = max(0, wanted - len(counted) + len(idle))
        for surplus in idle[free:]:
            world.delete(surplus)
        new = builders.runner(world.whole(runner_set))
        idle = idle[:free] + [world.view(Runner, world.create(new)) for _ in range(len(idle), free)]
        queued = [job for job in jobs if not job.runner]
        for job, runner in zip(queued, idle, strict=False):
            if runner.status.ready:
                self._github.assign(job, runner)
            else:
                self._github.explain(job, self._obstacle(runner))
        ahead = [self._github.open[job.name] for job in jobs[:cap]]
        capped = Obstacle(f"maxRunners is {cap}", lasting=all(job.stuck for job in ahead))
        if failed := sum(runner.failed for runner in counted):
            text = f"ARC counts {wording.count(failed, 'failed runner')} as there to take jobs"
            capped = Obstacle(text, lasting=failed == len(counted))
        for job in queued[len(idle) :]:
            self._github.explain(job, capped)
