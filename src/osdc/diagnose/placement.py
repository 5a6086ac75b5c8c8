"""Why a pod has no node: its pools, their size and limits, their claims, the nodes' taints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from osdc.cluster import outages
from osdc.diagnose import containers, launching, taint_checks
from osdc.diagnose.case import Case
from osdc.model import names, startup_taints
from osdc.model.findings import Finding, Origin
from osdc.model.karpenter.pools import Offering
from osdc.model.kube import quantities, resources, scheduling, times
from osdc.model.kube.nodes import Node
from osdc.model.kube.pods import Pod
from osdc.model.kube.scheduling import NodeShape, PodShape, Shortage
from osdc.model.kube.taints import Taint, first_untolerated
from osdc.modules.arc_runners.definitions import RESOURCE_KEYS, Runner
from osdc.modules.bin_pack_scheduler import module as bin_pack

Step = Finding | str
"""Something in the way, or a sentence on a stage that is clear."""

_SCHEDULER_SECONDS = 60
_LAUNCH_SECONDS = 5 * 60
_KUBERNETES_TAINTS = "node.kubernetes.io/"


class Applicant(NamedTuple):
    """A pod that waits for a node, or the next one that a template would give."""

    name: str
    shape: PodShape
    pod: Pod | None = None
    definition: Runner | None = None
    """The file that sets its size."""
    scheduler: str = ""

    @property
    def fleet(self) -> str:
        return next((t.value for t in self.shape.tolerations if t.key == names.FLEET), "")


def steps(case: Case, applicant: Applicant) -> Iterator[Step]:
    if down := _scheduler_outage(case, applicant.scheduler):
        yield down
        return
    if applicant.shape not in case.nodes_for:
        case.nodes_for[applicant.shape] = _nodes_for(case, applicant.shape)
    nodes = case.nodes_for[applicant.shape]
    roomy = [node for node in nodes if _has_room(case, node, applicant.shape)]
    open_nodes = [
        n
        for n in roomy
        if n.ready and not scheduling.mismatch(applicant.shape, case.node_shapes[n.name])
    ]
    if applicant.pod and (open_nodes or applicant.pod.spec.scheduling_gates):
        yield _left_by_scheduler(case, applicant.pod, open_nodes)
        return
    allowed = [o for o in case.offerings if not scheduling.mismatch(applicant.shape, o.node)]
    fitting = [offer for offer in allowed if not offer.why_not(applicant.shape)]
    if not fitting:
        yield _missing_pool(case, applicant, allowed) or _too_large(case, applicant, allowed)
        return
    refusals = [launching.cannot_launch(case, offer) for offer in fitting]
    usable = [offer for offer, refusal in zip(fitting, refusals, strict=True) if not refusal]
    pools = {offer.pool.name: offer.pool for offer in usable}
    found = [
        *taint_checks.never_cleared(case, pools.values(), nodes),
        *taint_checks.not_cleared_yet(case, nodes),
    ]
    if not usable:
        found += _no_launch(case, applicant, list(filter(None, refusals)), open_nodes, roomy)
    elif applicant.pod and not found:
        found += _launches(case, applicant.pod, set(pools))
    elif not open_nodes:
        found += launching.karpenter_faults(case)
    yield from found
    yield from (f for f in taint_checks.refresh_taints(case, nodes) if f.severity != "note")
    if usable and not found:
        yield (
            f"{applicant.name} fits {taint_checks.named('pool', list(pools))}; "
            f"live nodes with room: {len(open_nodes)} of {len(nodes)}"
        )


def _scheduler_outage(case: Case, scheduler: str) -> Finding | None:
    """Karpenter, too, does nothing for a pod until its scheduler has turned it down."""
    listed = case.cluster is not None and scheduler in case.cluster.modules
    deployment = case.snapshot.deployment(bin_pack.NAMESPACE, scheduler)
    if outages.serves(deployment) or not (deployment or (listed and scheduler == bin_pack.NAME)):
        return None
    state, fix = case.outage(deployment, case.redeploy(scheduler if listed else ""))
    message = f"no pod of the scheduler {scheduler} gets a node: it {state}"
    return Finding("scheduler-down", "error", message, fix)


def _nodes_for(case: Case, pod: PodShape) -> list[Node]:
    """Return the nodes that are meant for the pod, whatever closes them for now."""
    if not case.reopened:
        case.reopened = [(n, _reopened(case, n)) for n in case.snapshot.nodes if not n.leaving]
    return [node for node, shape in case.reopened if not scheduling.mismatch(pod, shape)]


def _reopened(case: Case, node: Node) -> NodeShape:
    shape, closings = case.node_shapes[node.name], _closings(case, node)
    starting = startup_taints.of_node(node, case.pools.get(node.pool))
    lasting = tuple(
        taint
        for taint in shape.taints
        if taint not in closings
        and taint.key not in starting
        and not taint.key.startswith(_KUBERNETES_TAINTS)
    )
    return shape._replace(taints=lasting)


def _closings(case: Case, node: Node) -> list[Taint]:
    """Return the taints that someone has closed the node with, as opposed to its pool's own."""
    pool = case.pools.get(node.pool)
    known = (names.REFRESH_TAINT, case.compactor_taint, scheduling.CORDON.key)
    own = {*startup_taints.of_node(node, pool), *(t.key for t in (pool.taints if pool else ()))}
    return [
        taint
        for taint in case.node_shapes[node.name].taints
        if taint.key in known
        or (pool and taint.key not in own and not taint.key.startswith(_KUBERNETES_TAINTS))
    ]


def _has_room(case: Case, node: Node, pod: PodShape) -> bool:
    free = case.node_shapes[node.name].allocatable.minus(case.snapshot.used(node.name))
    return pod.requests.fits_in(free)


def _left_by_scheduler(case: Case, pod: Pod, open_nodes: list[Node]) -> Finding:
    if gates := [gate.name for gate in pod.spec.scheduling_gates]:
        message = f"the pod {pod.name} waits for {taint_checks.named('scheduling gate', gates)}"
        return Finding("pod-gated", "warning", message, "see to whatever added the gate")
    age, verdict = pod.metadata.age(case.now), pod.status.condition("PodScheduled")
    message = (
        f"the pod {pod.name} has waited {times.readable_duration(age)}, "
        f"and {open_nodes[0].name} has room for it"
    )
    if age < _SCHEDULER_SECONDS:
        return Finding("pod-being-scheduled", "note", message)
    if verdict.message:
        message += f"; the scheduler says: {verdict.message}"
        return Finding("pod-unschedulable", "warning", message, containers.describe_command(pod))
    scheduler = pod.spec.scheduler_name
    message += f", but its scheduler {scheduler} has never looked at it"
    fix = f"see that {scheduler} runs; `{case.redeploy()}` restores one of ours"
    return Finding("scheduler-down", "error", message, fix)


def _missing_pool(case: Case, applicant: Applicant, allowed: list[Offering]) -> Finding | None:
    """Blame a pool that the project defines and is not live as such, or the lack of any."""
    live = {(offer.pool.name, offer.instance.name) for offer in allowed}
    bundle = case.bundle
    for offer in bundle.offerings if bundle else ():
        name = offer.pool.name
        if (
            bundle
            and (name, offer.instance.name) not in live
            and not offer.why_not(applicant.shape)
        ):
            key = next(k for k in bundle.origins if (k.kind, k.name) == ("NodePool", name))
            module = next(module.name for module in bundle.modules if key in module.origins)
            message = (
                f"{applicant.name} needs the pool {name} of the fleet {offer.pool.fleet}, "
                f"which {_how_it_differs(case, applicant, offer)}"
            )
            fix = case.redeploy(module)
            return Finding("pool-missing", "error", message, fix, bundle.origins[key], subject=name)
    if allowed:
        return None
    fleet = applicant.fleet
    message = f"no pool takes {applicant.name}"
    if own := [offer for offer in case.offerings if offer.pool.fleet == fleet]:
        barred = scheduling.mismatch(applicant.shape, own[0].node)
        message += f": on the pool {own[0].pool.name} it {barred}"
    elif fleet:
        message += f": the fleet {fleet} has no NodePool"
    elif applicant.pod:
        message += f": {applicant.pod.status.condition('PodScheduled').message}"
    fix = f"define a pool for it under modules/nodepools/defs/, then `{case.redeploy()}`"
    return Finding("pool-missing", "error", message.removesuffix(": "), fix, _origin(applicant))


def _how_it_differs(case: Case, applicant: Applicant, defined: Offering) -> str:
    name, instance = defined.pool.name, defined.instance.name
    if name not in case.pools:
        return "is defined but missing from the cluster"
    for offer in case.offerings:
        if (offer.pool.name, offer.instance.name) == (name, instance):
            barred = scheduling.mismatch(applicant.shape, offer.node)
            return f"differs from its definition: the pod {barred}"
    return f"differs from its definition: it launches no {instance}"


def _origin(applicant: Applicant, key: str = "instance_type") -> Origin | None:
    return applicant.definition.origin(key) if applicant.definition else None


def _too_large(case: Case, applicant: Applicant, allowed: list[Offering]) -> Finding:
    def lacks(offer: Offering) -> list[Shortage]:
        return scheduling.shortages(applicant.shape.requests, offer.free)

    nearest = max(allowed, key=lambda offer: min(s.free / s.needed for s in lacks(offer)))
    worst = min(lacks(nearest), key=lambda shortage: shortage.free / shortage.needed)
    message = (
        f"{applicant.name} is too large for every pool that would take it; on the nearest, "
        f"{nearest.pool.name} ({nearest.instance.name}), it "
        + ", and it ".join(map(str, lacks(nearest)))
    )
    key = RESOURCE_KEYS.get(worst.cause, worst.cause)
    most = max(0, worst.free)
    whole = {"cpu": most // 1000, "memory": f"{most // quantities.GI}Gi"}.get(
        worst.cause, resources.readable(worst.cause, most)
    )
    fix = (
        f"lower {key} to {whole} or less, or give the fleet {nearest.pool.fleet} a larger node; "
        f"then `{case.redeploy()}`"
    )
    return Finding("job-too-large", "error", message, fix, _origin(applicant, key))


def _no_launch(
    case: Case,
    applicant: Applicant,
    refusals: list[Finding],
    open_nodes: list[Node],
    roomy: list[Node],
) -> Iterator[Finding]:
    """No pool can add a node, so the nodes that are merely closed now matter."""
    closed: dict[str, list[str]] = {}
    for node in () if open_nodes else roomy:
        for taint in _closings(case, node):
            if first_untolerated([taint], applicant.shape.tolerations):
                closed.setdefault(taint.key, []).append(node.name)
    for key, nodes in closed.items():
        fix = {
            names.REFRESH_TAINT: f"osdc untaint-nodes {case.id}",
            scheduling.CORDON.key: f"kubectl uncordon {' '.join(nodes)}",
            case.compactor_taint: f"the compactor should reopen them; see osdc doctor {case.id}",
        }.get(key, f"kubectl taint nodes {' '.join(nodes)} {key}-")
        message = (
            f"{applicant.name} would fit {taint_checks.named('node', nodes)} "
            f"but for the taint {key}, and no pool can launch another"
        )
        yield Finding("nodes-closed", "error", message, fix)
    for refusal in dict.fromkeys(refusals):
        # A limit that nothing waits on yet is doing its job.
        if refusal.rule == "pool-at-limit" and (applicant.pod or open_nodes):
            yield replace(refusal, severity="error" if applicant.pod else "note")
        else:
            yield refusal


def _launches(case: Case, pod: Pod, pools: set[str]) -> Iterator[Finding]:
    claims = launching.coming(case, pools)
    failures = [launching.failed_launch(case, claim) for claim in claims]
    waited = f"the pod {pod.name} has waited {times.readable_duration(pod.metadata.age(case.now))}"
    healthy = [claim.name for claim, failed in zip(claims, failures, strict=True) if not failed]
    healthy += [
        node.name
        for node in case.snapshot.nodes
        if node.pool in pools and startup_taints.of_node(node, case.pools[node.pool])
    ]
    if faults := [*launching.karpenter_faults(case), *filter(None, failures)]:
        yield faults[0]
    elif healthy:
        message = f"{waited}; on the way is {taint_checks.named('node', healthy)}"
        yield Finding("node-launching", "note", message)
    elif refused := next(launching.recent_failures(case, pools), None):
        yield refused
    elif pod.metadata.age(case.now) < _LAUNCH_SECONDS:
        yield Finding("node-launching", "note", f"{waited}; Karpenter has yet to launch its node")
    else:
        said = pod.status.condition("PodScheduled").message or "nothing"
        message = f"{waited}, and no NodeClaim is on the way; the scheduler says: {said}"
        yield Finding("no-launch", "error", message, containers.describe_command(pod))
