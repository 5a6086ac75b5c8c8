"""Where ARC's controller, scale sets, listeners and runner sets no longer agree."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.cluster import outages, ownership
from osdc.cluster.snapshot import Snapshot, grouped
from osdc.model import names, wording
from osdc.model.arc import chart
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding, Severity
from osdc.model.kube.manifests import Manifest, being_deleted, by_name, dig
from osdc.model.kube.pods import STARTING, Pod
from osdc.model.kube.views import since

ID_ANNOTATION = "runner-scale-set-id"
LISTINGS = (
    Snapshot.deployments,
    Snapshot.scale_sets,
    Snapshot.listeners,
    Snapshot.runner_sets,
    Snapshot.controller_pods,
)

_FORGOTTEN = "RunnerScaleSetNotFoundException"
_LOG_LINES = 200
_START_SECONDS = 60
_FRESH_SECONDS = 20
_SETTLE_SECONDS = 3
_LOOK_PAUSE_SECONDS = 0.5


class Drift(NamedTuple):
    """A fault, and its cure: any of restarting, registering again and deleting."""

    rule: str
    scale_set: str
    message: str
    restart_controller: bool = False
    register: bool = False
    listener: Manifest | None = None
    runner_set: Manifest | None = None
    severity: Severity = "error"
    """A note is a listener that is still starting."""
    other_fix: str = ""
    """Of a fault that healing cannot cure."""

    def finding(self, cluster_id: str) -> Finding:
        only = "" if self.rule == "listener-left-over" else self.scale_set
        healing = f"osdc heal-arc {cluster_id} {only}".rstrip()
        fix = self.other_fix.replace(outages.CLUSTER, cluster_id) or healing
        return Finding(self.rule, self.severity, self.message, fix, subject=self.scale_set)


def scale_set_id(scale_set: Manifest) -> int | None:
    """Return the id on GitHub. ARC takes anything but a positive number as none."""
    text = dig(scale_set, "metadata", "annotations", ID_ANNOTATION, default="")
    return (int(text) or None) if text.isdecimal() else None


def owner_of(runner_set: Manifest) -> str:
    owners = runner_set["metadata"].get("ownerReferences") or ()
    return next((o["name"] for o in owners if o["kind"] == kinds.SCALE_SET.name), "")


def runner_set_id(runner_set: Manifest) -> int | None:
    found: int | None = dig(runner_set, "spec", "ephemeralRunnerSpec", "runnerScaleSetId")
    return found


def listeners_by_scale_set(snapshot: Snapshot) -> dict[str, list[Manifest]]:
    """Return each scale set's listeners, the newest first."""
    ours = [
        listener
        for listener in snapshot.listeners
        if dig(listener, "spec", "autoscalingRunnerSetNamespace") == names.RUNNER_NAMESPACE
    ]
    ours.sort(
        key=lambda x: (not being_deleted(x), x["metadata"]["creationTimestamp"]), reverse=True
    )
    return grouped(ours, lambda x: dig(x, "spec", "autoscalingRunnerSetName", default=""))


def detect(snapshot: Snapshot, only: str = "") -> list[Drift]:
    """Return every fault, or the controller's and those of the scale set `only`."""
    scale_sets = by_name(snapshot.scale_sets)
    if only and only not in scale_sets:
        raise OsdcError(f"there is no scale set {only}; {wording.suggest(only, scale_sets)}")
    detector = _Detector(snapshot)
    found = list(detector.controller())
    for name in [only] if only else sorted({*scale_sets, *detector.listeners}):
        if name not in scale_sets:
            found += detector.leftovers(name, detector.listeners[name], "its scale set is gone")
        elif not being_deleted(scale_sets[name]):
            found += detector.scale_set(name, scale_sets[name])
    return found


def let_settle(client: KubeClient) -> None:
    """Give ARC a moment with scale sets changed just now: any change replaces the listener."""
    # Whoever reads the cluster next reports what cannot be read.
    with suppress(KubeError):
        written = ownership.metadata_of(client, kinds.SCALE_SET, names.RUNNER_NAMESPACE)
        fresh = {
            metadata["name"]
            for metadata in written
            for write in metadata.get("managedFields", ())
            if "time" in write
            and not write.get("subresource")
            and since(write["time"], time.time()) < _FRESH_SECONDS
        }
        deadline = time.monotonic() + _SETTLE_SECONDS
        while fresh and time.monotonic() < deadline:
            if not any(fault.scale_set in fresh for fault in detect(Snapshot(client, *LISTINGS))):
                return
            time.sleep(_LOOK_PAUSE_SECONDS)


class _Detector:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._controller = snapshot.deployment(names.ARC_NAMESPACE, chart.CONTROLLER)
        self._pods = {pod.name: pod for pod in snapshot.controller_pods}
        self._runner_sets = by_name([r for r in snapshot.runner_sets if not being_deleted(r)])
        self.listeners = listeners_by_scale_set(snapshot)

    def controller(self) -> Iterator[Drift]:
        if self._controller and not outages.unready(self._controller):
            return
        redeploy = f"osdc deploy-module {outages.CLUSTER} arc force"
        outage = outages.explain(self._controller, self._pods.values(), redeploy)
        yield Drift(
            "arc-controller-unready" if self._controller else "arc-controller-missing",
            "",
            f"ARC's controller {names.ARC_NAMESPACE}/{chart.CONTROLLER} {outage.state}",
            restart_controller=outage.restart_may_help,
            severity="warning" if outages.serves(self._controller) else "error",
            other_fix="" if outage.restart_may_help else outage.fix,
        )

    def scale_set(self, name: str, scale_set: Manifest) -> Iterator[Drift]:
        registered = scale_set_id(scale_set)
        if dig(scale_set, "status", "phase") == "Outdated":
            # ARC itself has taken the listener away; only a newer runner image helps.
            return
        if registered is None:
            message = f"the scale set {name} is not registered with GitHub: it has no id"
            yield Drift("scale-set-unregistered", name, message, register=True)
            return
        listeners = self.listeners.get(name, [])
        if listeners:
            yield from self._listener(name, registered, listeners[0])
            yield from self.leftovers(name, listeners[1:], "a newer one has replaced it")
        else:
            message = f"the scale set {name} has no listener, so it takes no job"
            yield Drift("listener-missing", name, message, register=True)
        for found, runner_set in self._runner_sets.items():
            its_id = runner_set_id(runner_set)
            if owner_of(runner_set) == name and its_id and its_id != registered:
                message = (
                    f"the runner set {found} has scale-set id {its_id}, "
                    f"but its scale set {name} has id {registered}"
                )
                yield Drift("scale-set-id-mismatch", name, message, runner_set=runner_set)

    def leftovers(self, name: str, listeners: list[Manifest], cause: str) -> Iterator[Drift]:
        for listener in listeners:
            if not being_deleted(listener):
                message = f"the listener {listener['metadata']['name']} is left over: {cause}"
                yield Drift(
                    "listener-left-over", name, message, listener=listener, severity="warning"
                )

    def _listener(self, name: str, registered: int, listener: Manifest) -> Iterator[Drift]:
        spec, subject = listener["spec"], f"the listener {listener['metadata']['name']}"
        if (its_id := spec.get("runnerScaleSetId")) != registered:
            message = (
                f"{subject} has scale-set id {its_id}, but its scale set {name} has id {registered}"
            )
            yield Drift("scale-set-id-mismatch", name, message, listener=listener)
        elif fault := self._listener_pod(name, registered, listener):
            yield fault
        if (runner_set := spec.get("ephemeralRunnerSetName")) not in self._runner_sets:
            message = f"{subject} scales the runner set {runner_set}, which is gone or going"
            yield Drift("runner-set-missing", name, message, listener=listener)
        containers = dig(self._controller, "spec", "template", "spec", "containers") or [{}]
        image = containers[0].get("image")
        if image and spec.get("image", image) != image:
            cause = f"it runs {spec['image']}, and the controller {image}"
            yield from self.leftovers(name, [listener], cause)

    def _listener_pod(self, name: str, registered: int, listener: Manifest) -> Drift | None:
        pod_name = listener["metadata"]["name"]
        pod, subject = self._pods.get(pod_name), f"the listener {pod_name}"
        if pod is None:
            return Drift("listener-down", name, f"{subject} has no pod", listener=listener)
        if pod.status.phase == "Running" and any(c.ready for c in pod.status.container_statuses):
            return None
        halts = [h for c in pod.containers for h in (c.state.waiting, c.state.terminated) if h]
        crashed = pod.finished or any(c.restart_count or c.state.terminated for c in pod.containers)
        last_words = self._last_words(pod) if crashed else []
        if any(_FORGOTTEN in line for line in last_words):
            message = (
                f"GitHub has forgotten the scale set {name} (id {registered}): "
                f"its listener ends with {_FORGOTTEN}"
            )
            return Drift("scale-set-forgotten", name, message, register=True, listener=listener)
        placed = pod.status.condition("PodScheduled")
        state = ", ".join(filter(None, [pod.status.phase, *(halt.reason for halt in halts)]))
        cause = last_words[-1][:300] if last_words else placed.message
        starting = (
            not crashed
            and placed.status != "False"
            and all(halt.reason in STARTING for halt in halts)
            and pod.metadata.age(self._snapshot.now) < _START_SECONDS
        )
        if outages.unplaced(pod):
            fix = f"make room on the base nodes; `osdc check {outages.CLUSTER}` says how much"
            message = f"no node takes the pod of {subject} ({outages.unplaced(pod)})"
            return Drift("listener-down", name, message, other_fix=fix)
        # A crashed pod's log is often gone already. Registering again is harmless if GitHub
        # still knows the scale set, since ARC then gets the same id back.
        return Drift(
            "listener-down",
            name,
            f"the pod of {subject} is not ready ({state}){': ' + cause if cause else ''}",
            register=crashed,
            listener=listener,
            severity="note" if starting else "error",
        )

    def _last_words(self, pod: Pod) -> list[str]:
        ends = (state.terminated for c in pod.containers for state in (c.last_state, c.state))
        texts = [pod.status.message, *(end.message for end in ends if end)]
        # The log only adds detail to a fault that is reported in any case.
        with suppress(KubeError):
            texts.append(
                self._snapshot.client.logs(
                    pod.name,
                    names.ARC_NAMESPACE,
                    lines=_LOG_LINES,
                    container="listener",
                    previous=any(c.state.waiting and c.restart_count for c in pod.containers),
                )
            )
        return [line for text in texts for line in text.splitlines() if line.strip()]
