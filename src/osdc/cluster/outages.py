"""Why a controller's Deployment lacks replicas, and what brings them back."""

from collections.abc import Iterable
from typing import NamedTuple

from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.pods import STARTING, Pod

CLUSTER = "<cluster>"
"""Stands for the cluster's id in a fix."""


class Outage(NamedTuple):
    state: str
    """A predicate, to follow the controller's name."""
    fix: str
    restart_may_help: bool = False


def unready(deployment: Manifest) -> str:
    """Say how many replicas a Deployment lacks, or nothing if it lacks none."""
    wanted = dig(deployment, "spec", "replicas", default=1)
    ready = dig(deployment, "status", "readyReplicas", default=0)
    return "" if ready and ready >= wanted else f"has {ready} of {wanted} replicas ready"


def serves(deployment: Manifest | None) -> bool:
    return bool(dig(deployment, "status", "readyReplicas"))


def unplaced(pod: Pod) -> str:
    """Return the scheduler's reason for leaving a pod without a node, if it has given one."""
    placed = pod.status.condition("PodScheduled")
    if placed.status != "False" or pod.spec.node_name or pod.status.nominated_node_name:
        return ""
    # The rest is about preemption and devices.
    return placed.message.partition(". ")[0] or placed.reason


def explain(deployment: Manifest | None, pods: Iterable[Pod], redeploy: str) -> Outage:
    """Explain a Deployment that is missing or unready. `redeploy` is the command that makes it."""
    if deployment is None:
        return Outage("does not exist", redeploy)
    if dig(deployment, "spec", "replicas") == 0:
        return Outage("is scaled to 0 replicas", redeploy)
    name, namespace = (deployment["metadata"][key] for key in ("name", "namespace"))
    lack, kubectl = unready(deployment), f"kubectl -n {namespace}"
    for pod in pods:
        ours = (pod.metadata.namespace, pod.workload) == (namespace, name)
        if not ours or pod.metadata.deletion_timestamp:
            continue
        if cause := unplaced(pod):
            fix = (
                "make room on the base nodes: uncordon or untaint any that are closed, "
                f"or add as many as `osdc check {CLUSTER}` says and deploy"
            )
            return Outage(f"{lack}, as no node takes its pod ({cause})", fix)
        for halt in (container.state.waiting for container in pod.containers):
            if halt and halt.reason not in STARTING:
                said = f"{halt.reason}: {halt.message[:300]}".removesuffix(": ")
                fix = f"{kubectl} describe pod {pod.name}, and read its log"
                return Outage(f"{lack}, as {pod.name} does not run ({said})", fix, True)
    for condition in dig(deployment, "status", "conditions", default=()):
        if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
            state = f"{lack}, as its pods are refused ({condition.get('message', '')[:300]})"
            return Outage(state, f"cure that; `{redeploy}` restores what is missing")
    return Outage(lack, f"{kubectl} describe deployment {name}, then its pods", True)
