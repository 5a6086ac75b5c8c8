"""Why a controller's Deployment lacks replicas, and what brings them back."""

from collections.abc import Iterable
from typing import NamedTuple

from osdc.model.kube.pods import Pod
from osdc.model.kube.workloads import Workload

CLUSTER = "<cluster>"
"""Stands for the cluster's id in a fix."""


class Outage(NamedTuple):
    state: str
    """A predicate, to follow the controller's name."""
    fix: str
    restart_may_help: bool = False


def unready(deployment: Workload) -> str:
    """Say how many replicas a Deployment lacks, or nothing if it lacks none."""
    wanted, ready = deployment.spec.replicas, deployment.status.ready_replicas
    return "" if ready and ready >= wanted else f"has {ready} of {wanted} replicas ready"


def serves(deployment: Workload | None) -> bool:
    return deployment is not None and deployment.serves


def explain(deployment: Workload | None, pods: Iterable[Pod], redeploy: str) -> Outage:
    """Explain a Deployment that is missing or unready. `redeploy` is the command that makes it."""
    if deployment is None:
        return Outage("does not exist", redeploy)
    if deployment.spec.replicas == 0:
        return Outage("is scaled to 0 replicas", redeploy)
    name, namespace = deployment.name, deployment.namespace
    lack, kubectl = unready(deployment), f"kubectl -n {namespace}"
    for pod in pods:
        if (pod.namespace, pod.workload) != (namespace, name) or pod.deleting:
            continue
        if cause := pod.refusal:
            fix = (
                "free capacity on the base nodes: uncordon or untaint them, "
                f"or add as many as `osdc check {CLUSTER}` says and deploy"
            )
            return Outage(f"{lack}, as no node takes its pod ({cause})", fix)
        if halt := pod.hindrance:
            fix = f"{kubectl} describe pod {pod.name}, and read its log"
            return Outage(f"{lack}, as {pod.name} does not run ({halt!s:.300})", fix, True)
    if (failure := deployment.status.condition("ReplicaFailure")).status == "True":
        state = f"{lack}, as its pods are refused ({failure.message[:300]})"
        return Outage(state, f"cure that; `{redeploy}` restores what is missing")
    return Outage(lack, f"{kubectl} describe deployment {name}, then its pods", True)
