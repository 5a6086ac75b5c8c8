"""One pass of ARC's controller over the scale sets.

It repairs no more than the real one: a stored id is never checked against GitHub, and a
listener is not told of a new id or runner set.
"""

from collections.abc import Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.model import names
from osdc.model.arc import chart
from osdc.model.kube.manifests import Manifest, dig
from osdc.sandbox import marks
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.arc import builders, runners
from osdc.sandbox.stand_ins.arc.github import GitHub
from osdc.sandbox.stand_ins.world import Obstacle, World, log

_DEFAULT_IMAGE = "sandbox.invalid/arc:sandbox"
_STARTING = Obstacle("its listener is starting", lasting=False)


def _scale_set_of(found: Manifest) -> str:
    return reading.labels(found).get(builders.SCALE_SET_NAME, "")


def _has_hash(found: Manifest, digest: str) -> bool:
    return reading.annotations(found).get(builders.SPEC_HASH) == digest


class Arc:
    def __init__(self, world: World) -> None:
        self._world = world
        self._github = GitHub(world)
        self._runners = runners.Runners(world, self._github)

    def reconcile(self) -> None:
        world, github = self._world, self._github
        github.advance()
        if down := world.outage(chart.CONTROLLER, names.ARC_NAMESPACE):
            self._hold_jobs({}, down)
            return
        runners_of = reading.grouped(self._runners.tend(), _scale_set_of)
        sets_of = reading.grouped(world.all(kinds.RUNNER_SET), _scale_set_of)
        listeners_of = reading.grouped(world.all(kinds.LISTENER), _scale_set_of)
        for runner_set in world.all(kinds.RUNNER_SET):
            with world.handling(runner_set):
                self._tend_runner_set(runner_set, runners_of[_scale_set_of(runner_set)])
        obstacles: dict[str, Obstacle | None] = {}
        for scale_set in world.all(kinds.SCALE_SET):
            name = reading.name(scale_set)
            obstacles[name] = None
            with world.handling(scale_set):
                if reading.deleting(scale_set):
                    obstacles[name] = Obstacle("its scale set is being deleted")
                    self._tear_down(scale_set, [*listeners_of[name], *sets_of[name]])
                    continue
                try:
                    obstacles[name] = self._serve(
                        scale_set, sets_of[name], listeners_of[name], runners_of[name]
                    )
                except KubeError as error:
                    obstacles[name] = Obstacle(f"ARC's controller is refused: {error}")
                    raise
        self._hold_jobs(obstacles, Obstacle("its scale set does not exist"))

    def _hold_jobs(self, obstacles: dict[str, Obstacle | None], otherwise: Obstacle) -> None:
        for job in list(self._github.open.values()):
            if not job.runner and (obstacle := obstacles.get(job.scale_set, otherwise)):
                self._github.explain(job, obstacle)

    def _tend_runner_set(self, runner_set: Manifest, all_runners: Sequence[Manifest]) -> None:
        own = [r for r in all_runners if reading.owner(r, "uid") == reading.uid(runner_set)]
        if not reading.deleting(runner_set):
            status = {"currentReplicas": len(own), **runners.counts(own)}
            self._world.set_status(runner_set, status)
            return
        for runner in own:
            if not runners.is_busy(runner):
                self._world.delete(runner)
        if not own:
            self._world.release(runner_set, builders.RUNNER_SET_FINALIZER)

    def _tear_down(self, scale_set: Manifest, parts: Sequence[Manifest]) -> None:
        for part in parts:
            self._world.delete(part)
        if not parts:
            self._github.unregister(reading.name(scale_set))
            self._world.release(scale_set, builders.SCALE_SET_FINALIZER)

    def _controller(self) -> tuple[str | None, str]:
        """Return the deployed controller's version, if it tells, and its image."""
        found = self._world.get(kinds.DEPLOYMENT, chart.CONTROLLER, names.ARC_NAMESPACE) or {}
        containers = dig(found, "spec", "template", "spec", "containers", default=[{}])
        image = containers[0].get("image", _DEFAULT_IMAGE)
        tag = image.rpartition(":")[2]
        return tag if tag[:1].isdigit() else None, image

    def _register(self, scale_set: Manifest) -> Manifest:
        spec, name = scale_set["spec"], reading.name(scale_set)
        finalizers = scale_set["metadata"].get("finalizers", [])
        stored = reading.annotations(scale_set).get(builders.ID, "")
        notes = {
            builders.ID: stored
            if stored.isdecimal() and int(stored)
            else str(self._github.register(name)),
            "actions.github.com/runner-group-name": spec.get("runnerGroup", "Default"),
            "actions.github.com/runner-scale-set-name": spec.get("runnerScaleSetName", name),
        }
        held = builders.SCALE_SET_FINALIZER in finalizers
        if held and notes.items() <= reading.annotations(scale_set).items():
            return scale_set
        metadata = {
            "resourceVersion": scale_set["metadata"]["resourceVersion"],
            "annotations": notes,
            "finalizers": finalizers if held else [*finalizers, builders.SCALE_SET_FINALIZER],
        }
        return self._world.patch(scale_set, {"metadata": metadata})

    def _serve(
        self,
        scale_set: Manifest,
        runner_sets: Sequence[Manifest],
        listeners: Sequence[Manifest],
        own_runners: Sequence[Manifest],
    ) -> Obstacle | None:
        """Keep a scale set's objects. Return what keeps it from taking jobs."""
        world, name = self._world, reading.name(scale_set)
        version, image = self._controller()
        labelled = reading.labels(scale_set).get(chart.VERSION_LABEL, "")
        if not labelled or not chart.versions_agree(labelled, version or labelled):
            log.info("ARC: deleting %s, as its version is %r, not %s", name, labelled, version)
            world.delete(scale_set)
            return None
        scale_set = self._register(scale_set)
        current = self._one(runner_sets, builders.runner_hash(scale_set))
        current = current or world.create(builders.runner_set(scale_set))
        listener = self._one(listeners, builders.listener_hash(scale_set))
        status = {"phase": "Running", "currentRunners": len(own_runners)}
        world.set_status(scale_set, status | runners.counts(own_runners))
        if listener is None and listeners:
            return _STARTING
        listener = listener or world.create(builders.listener(scale_set, current, image))
        if obstacle := self._keep_listener_pod(listener, current):
            return obstacle
        jobs = [job for job in self._github.open.values() if job.scale_set == name]
        self._runners.scale(listener, current, own_runners, jobs)
        return None

    def _one(self, parts: Sequence[Manifest], digest: str) -> Manifest | None:
        """Return the part that was made from today's spec, and delete the others."""
        fresh = (p for p in parts if _has_hash(p, digest) and not reading.deleting(p))
        kept = next(fresh, None)
        for part in parts:
            if part is not kept:
                self._world.delete(part)
        return kept

    def _crash(self, listener: Manifest, current: Manifest) -> str | None:
        spec = listener["spec"]
        id_, runner_set = spec["runnerScaleSetId"], spec["ephemeralRunnerSetName"]
        if id_ != self._github.id_of(spec["autoscalingRunnerSetName"]):
            return f"RunnerScaleSetNotFoundException: no runner scale set has the id {id_}"
        if runner_set != reading.name(current):
            return f'ephemeralrunnersets.actions.github.com "{runner_set}" not found'
        return None

    def _keep_listener_pod(self, listener: Manifest, current: Manifest) -> Obstacle | None:
        world = self._world
        pod = world.get(kinds.POD, reading.name(listener), names.ARC_NAMESPACE)
        pod = pod or world.create(builders.listener_pod(listener))
        if reading.owner(pod, "uid") != reading.uid(listener) or reading.ended(pod):
            world.delete(pod)
            return _STARTING
        if crash := self._crash(listener, current):
            if reading.annotations(pod).get(marks.CRASH) != crash:
                world.patch(pod, {"metadata": {"annotations": {marks.CRASH: crash}}})
            return Obstacle(f"its listener crashes: {crash}")
        if not reading.ready(pod):
            return self._github.pod_obstacle(pod, "listener")
        if dig(current, "spec", "ephemeralRunnerSpec", "runnerScaleSetId") != dig(
            listener, "spec", "runnerScaleSetId"
        ):
            return Obstacle("its runner set still has a former id, so no runner can register")
        return None
