"""Stands in for every node's kubelet. A pod gets only a status, unless the real node can run it."""

import time

from osdc.clients.kube import kinds
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules import objects
from osdc.sandbox import marks
from osdc.sandbox.control_plane import ControlPlane
from osdc.sandbox.node import agents, images
from osdc.sandbox.node.state import Node
from osdc.sandbox.stand_ins import daemons, reading
from osdc.sandbox.stand_ins.world import Obstacle, World

_BATCH_JOB_SECONDS = 1.0
_CRASHES = 5
_CRASH_LOOP = "CrashLoopBackOff"
_STARTING = {"ContainerCreating", "PodInitializing"}
_REAL_NODE_CHECK_SECONDS = 2


def _container_status(container: Manifest, state: Manifest) -> Manifest:
    status = {"name": container["name"], "image": container["image"], "imageID": ""}
    status |= {"state": state, "restartCount": 0, "ready": "running" in state}
    if dig(state, "waiting", "reason") == _CRASH_LOOP:
        last = {"exitCode": 1, "reason": "Error", "message": state["waiting"]["message"]}
        status |= {"restartCount": _CRASHES, "lastState": {"terminated": last}}
    return status


def _completed() -> Manifest:
    return {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": reading.stamp()}}


def _status(pod: Manifest, phase: str, state: Manifest) -> Manifest:
    """Build the status of a pod whose containers, sidecars included, are all in one state."""
    up, started = "running" in state, phase != "Pending"
    states = {"PodScheduled": True, "Initialized": started, "ContainersReady": up, "Ready": up}
    before = [
        _container_status(c, _completed() if started and not c.get("restartPolicy") else state)
        for c in pod["spec"].get("initContainers", ())
    ]
    status = {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or reading.stamp(),
        "conditions": reading.conditions(pod, states),
        "initContainerStatuses": before,
        "containerStatuses": [_container_status(c, state) for c in pod["spec"]["containers"]],
    }
    return objects.present(status)


def can_really_run(world: World, pod: Manifest, loaded: set[str]) -> bool:
    """Tell whether a pod that has not started goes to the real node, which has these images."""
    spec = pod["spec"]
    containers = (*spec.get("initContainers", ()), *spec["containers"])
    return (
        not reading.annotations(pod).keys() & {marks.RUN_SECONDS, marks.CRASH}
        and not any("persistentVolumeClaim" in volume for volume in spec.get("volumes", ()))
        and all(images.full_name(container["image"]) in loaded for container in containers)
        and not daemons.stays_pretended(world, pod)
    )


class Kubelet:
    def __init__(self, world: World, plane: ControlPlane) -> None:
        self._world = world
        self._plane = plane
        self._known_nodes: set[str] = set()
        self._started_at: dict[str, float] = {}
        """Finer than the whole seconds of `startTime`."""

    def reconcile(self) -> None:
        world = self._world
        self._known_nodes.update(map(reading.name, world.all(kinds.NODE)))
        by_node = reading.grouped(world.all(kinds.POD), reading.node_of)
        real = Node.of(self._plane)
        loaded = images.loaded(real) if real else set()
        for name in self._known_nodes.intersection(by_node):
            node = world.get(kinds.NODE, name)
            if node and reading.condition(node, "Ready").get("status", "True") != "True":
                continue
            running = []
            for pod in by_node[name]:
                with world.handling(pod):
                    holder = reading.labels(pod).get(marks.REAL)
                    if node and real and holder == real.name:
                        self._watch_real(pod)
                    elif node is None or holder or reading.deleting(pod):
                        self._started_at.pop(reading.uid(pod), None)
                        world.delete(pod, at_once=True)
                    elif (
                        real
                        and reading.phase(pod) == "Pending"
                        and can_really_run(world, pod, loaded)
                    ):
                        self._hand_over(pod, node, real)
                    elif not reading.ended(pod) and self._run(pod):
                        running.append(pod)
            if node:
                with world.handling(node):
                    daemons.clear_taints(world, node, running, really=agents.IMAGE in loaded)

    def _hand_over(self, pod: Manifest, node: Manifest, real: Node) -> None:
        # The API server asks a pod's node for its logs and execs.
        kubelet = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": real.kubelet_port}},
        }
        self._world.set_status(node, kubelet)
        self._world.patch(pod, {"metadata": {"labels": {marks.REAL: real.name}}})

    def _watch_real(self, pod: Manifest) -> None:
        # A node that dies changes no object, and its pods die with it.
        self._world.reached(self._world.now + _REAL_NODE_CHECK_SECONDS)
        for key in ("initContainerStatuses", "containerStatuses"):
            for status in pod["status"].get(key, ()):
                waiting = status["state"].get("waiting")
                if waiting and waiting["reason"] not in _STARTING:
                    text = f"{waiting['reason']}: {waiting.get('message')}"
                    self._world.obstacles[reading.uid(pod)] = Obstacle(text)

    def _run(self, pod: Manifest) -> bool:
        """Move a pod on. Tell whether it runs."""
        world = self._world
        shown = (pod["status"].get("containerStatuses") or [{}])[0].get("state", {})
        if waiting := self._hindrance(pod):
            world.obstacles[reading.uid(pod)] = Obstacle("{reason}: {message}".format(**waiting))
            if shown.get("waiting") != waiting:
                crashing = waiting["reason"] == _CRASH_LOOP
                phase = "Running" if crashing else reading.phase(pod)
                world.set_status(pod, _status(pod, phase, {"waiting": waiting}))
            return False
        seconds = reading.annotations(pod).get(marks.RUN_SECONDS) or (
            _BATCH_JOB_SECONDS if reading.owner(pod, "kind") == "Job" else None
        )
        if "running" not in shown:
            self._started_at[reading.uid(pod)] = time.time()
            world.set_status(
                pod, _status(pod, "Running", {"running": {"startedAt": reading.stamp()}})
            )
        elif seconds and world.reached(self._start_of(pod) + float(seconds)):
            world.set_status(pod, _status(pod, "Succeeded", _completed()))
        return True

    def _start_of(self, pod: Manifest) -> float:
        exact = self._started_at.get(reading.uid(pod))
        return exact or times.parse_timestamp(pod["status"]["startTime"])

    def _hindrance(self, pod: Manifest) -> dict[str, str] | None:
        """Return the `waiting` state of a pod that cannot run."""
        if message := reading.annotations(pod).get(marks.CRASH):
            return {"reason": _CRASH_LOOP, "message": message}
        if reading.phase(pod) != "Pending":
            return None
        spec = pod["spec"]
        for source in filter(None, (volume.get("configMap") for volume in spec.get("volumes", ()))):
            found = self._world.get(kinds.CONFIG_MAP, source["name"], reading.namespace(pod))
            if not found and not source.get("optional"):
                message = f'configmap "{source["name"]}" not found'
                return {"reason": "ContainerCreating", "message": message}
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            if any(word in container["image"] for word in marks.UNPULLABLE):
                message = f'Back-off pulling image "{container["image"]}"'
                return {"reason": "ImagePullBackOff", "message": message}
        return None
