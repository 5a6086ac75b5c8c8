"""Warm capacity on stock ARC: idle pods that hold capacity until a real pod preempts them."""

from collections.abc import Iterator

from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.arc import access
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.arc_runners import job_pod, runner_pod
from osdc.modules.arc_runners.resolve import ScaleSet

LABEL = names.PLACEHOLDER
"""On each placeholder pod: `job` or `runner`."""

_IMAGE = "registry.k8s.io/pause:3.10"


def _name(scale_set: ScaleSet, role: str) -> str:
    return f"warm-{role}-{scale_set.slug}"


def deployment_names(scale_set: ScaleSet) -> list[str]:
    """Name the scale set's Deployments. A ScaledObject has the name of the one that it scales."""
    keeps_room = scale_set.warm or scale_set.warm_windows
    return [_name(scale_set, role) for role in ("job", "runner") if keeps_room]


def _deployment(scale_set: ScaleSet, role: str, pod: Manifest, resources: Manifest) -> Manifest:
    container = {"name": "placeholder", "image": _IMAGE, "resources": resources}
    spec = {
        "serviceAccountName": access.JOB_ACCOUNT,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        **pod,
        "containers": [container],
    }
    # On a schedule the count is KEDA's, and a deploy must not reset it.
    count: Manifest = {} if scale_set.warm_windows else {"replicas": scale_set.warm}
    return objects.workload(
        "Deployment",
        _name(scale_set, role),
        names.RUNNER_NAMESPACE,
        spec,
        labels={LABEL: role, "osdc.io/runner": scale_set.slug},
        # A surge would launch nodes only to replace idle pods.
        strategy={"type": "Recreate"},
        **count,
    )


def _schedule(scale_set: ScaleSet, name: str) -> Manifest:
    triggers = []
    for window, count in scale_set.warm_windows:
        start, end = window.cron()
        times = {"timezone": window.timezone, "start": start, "end": end}
        triggers.append({"type": "cron", "metadata": {**times, "desiredReplicas": str(count)}})
    # Without these two, placeholders would stay for five minutes after a window has closed.
    autoscaler = {"name": name, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}
    spec = {
        "scaleTargetRef": {"name": name},
        "minReplicaCount": scale_set.warm,
        "maxReplicaCount": max(count for _, count in scale_set.warm_windows),
        "cooldownPeriod": 0,
        "advanced": {"horizontalPodAutoscalerConfig": autoscaler},
        "triggers": triggers,
    }
    return objects.manifest(
        "keda.sh/v1alpha1", "ScaledObject", name, names.RUNNER_NAMESPACE, spec=spec
    )


def render(scale_set: ScaleSet) -> Iterator[Manifest]:
    """Yield placeholders with the size and placement of the scale set's job and runner pods."""
    if not deployment_names(scale_set):
        return
    job = {"priorityClassName": names.JOB_PLACEHOLDER, **job_pod.job_placement(scale_set)}
    runner = {"priorityClassName": names.RUNNER_PLACEHOLDER, **runner_pod.runner_placement()}
    for deployment in (
        _deployment(scale_set, "job", job, job_pod.job_resources(scale_set.runner)),
        _deployment(
            scale_set, "runner", runner, pods.guaranteed(runner_pod.CPU, runner_pod.MEMORY)
        ),
    ):
        yield deployment
        if scale_set.warm_windows:
            yield _schedule(scale_set, deployment["metadata"]["name"])


def validate(scale_set: ScaleSet, cluster: Cluster) -> Iterator[Finding]:
    runner, module = scale_set.runner, scale_set.module
    origin = runner.origin("warm_schedule")
    if runner.warm_schedule and cluster.settings(ArcSettings).is_fork:
        message = f"warm_schedule of {runner.name} does nothing on the ARC fork"
        fix = "use proactive_capacity there: its listener counts only its own placeholders"
        yield Finding("schedule-on-fork", "warning", message, fix, origin, subject=runner.name)
    elif scale_set.warm_windows and "keda" not in cluster.modules[: cluster.modules.index(module)]:
        message = f"warm_schedule of {runner.name} needs the module keda, deployed first"
        fix = f"list keda before {module} in the cluster's modules"
        yield Finding("schedule-needs-keda", "error", message, fix, origin, subject=runner.name)
