"""Is a DaemonSet healthy, allowing for the nodes that are coming and going?"""

from collections.abc import Iterator
from typing import NamedTuple

from osdc.agents.compactor import scope, settings
from osdc.model import names, wording
from osdc.model.kube import scheduling
from osdc.model.kube.manifests import ObjectKey
from osdc.model.kube.nodes import Node
from osdc.model.kube.pods import Pod
from osdc.model.kube.views import since
from osdc.model.kube.workloads import Workload
from osdc.modules.smoke import Problem, Skipped
from osdc.verify.smoke.reads import Reads

UNSTABLE_NODE_SECONDS = 10 * 60
STARTING_NODE_SECONDS = 30 * 60
STARTING_POD_SECONDS = 15 * 60

_EXCUSING_TAINTS = (
    names.COMPACTOR_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/out-of-service",
)


class _Host(NamedTuple):
    node: Node
    ready_seconds: float


def _hosts(reads: Reads) -> list[_Host]:
    """Return the nodes that are neither down nor on their way out."""
    hosts = []
    compactor = reads.objects("Deployment", scope.NAMESPACE).get(scope.NAME)
    excuses = (
        *_EXCUSING_TAINTS,
        settings.deployed_taint_key(Workload.of(compactor) if compactor else None),
    )
    for node in map(Node.of, reads.objects("Node").values()):
        if node.ready and not node.leaving and not any(map(node.taint, excuses)):
            changed = node.status.condition("Ready").last_transition_time
            hosts.append(_Host(node, since(changed or node.metadata.creation_timestamp, reads.now)))
    return hosts


def fault_of(pod: Pod) -> str:
    """Say what is wrong with a pod, unless it may only be starting."""
    if halt := pod.hindrance:
        return halt.reason
    crashed = not pod.ready and any(c.restart_count and not c.ready for c in pod.containers)
    return "restarting" if crashed else ""


def _complaint(host: _Host, pod: Pod | None, now: float, *, works_elsewhere: bool) -> str:
    fault = fault_of(pod) if pod else ""
    # Youth is no excuse for a pod that fails, if it works on no other node either.
    if host.ready_seconds < UNSTABLE_NODE_SECONDS and (works_elsewhere or not fault):
        return ""
    if fault or host.node.metadata.age(now) < STARTING_NODE_SECONDS:
        return fault
    if pod is None:
        return "no pod"
    return "" if pod.metadata.age(now) < STARTING_POD_SECONDS else f"{pod.status.phase}, not ready"


def problems(reads: Reads, key: ObjectKey, daemon_set: Workload) -> Iterator[Problem]:
    desired = daemon_set.status.desired_number_scheduled
    if not desired:
        raise Skipped("no node is of the kind that it runs on")
    if daemon_set.status.number_ready >= desired:
        return
    owned = [p for p in reads.pods(key.namespace) if p.metadata.owner("DaemonSet") == key.name]
    pods = {pod.spec.node_name: pod for pod in owned}
    ready = {pod.spec.node_name for pod in owned if pod.ready}
    shape = daemon_set.spec.template.shape
    complaints = []
    for host in reads.once("hosts", lambda: _hosts(reads)):
        name = host.node.name
        if name in ready or (name not in pods and scheduling.mismatch(shape, host.node.shape)):
            continue
        if complaint := _complaint(host, pods.get(name), reads.now, works_elsewhere=bool(ready)):
            complaints.append(f"{name} ({complaint})")
    if complaints:
        fix = f"kubectl -n {key.namespace} describe daemonset {key.name}, then the pods that fail"
        yield Problem(f"the {key} is not ready on {wording.listing(complaints)}", fix, key)
    elif not ready:
        raise Skipped("all of its nodes are coming or going")
