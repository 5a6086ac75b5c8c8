"""Why a pod has no node: its pools, their size and limits, their claims, the nodes' taints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from osdc.model import names, quantities, resources, scheduling, times
from osdc.model.findings import Finding, Origin
from osdc.model.pools import Offer
from osdc.model.scheduling import PodShape, Shortage
from osdc.modules.arc_runners.definitions import Runner
from osdc.operations.diagnosis import containers, launching, taint_checks
from osdc.operations.diagnosis.case import Case
from osdc.operations.fleet import startup_taints
from osdc.operations.fleet.views import Node, Pod

Step = Finding | str
"""Something in the way, or a sentence on a stage that is clear."""

_SCHEDULER_SECONDS = 60
_LAUNCH_SECONDS = 5 * 60
_KEYS = {"cpu": "vcpu", "memory": "memory", "disk": "disk_size", "gpu": "gpu"}
_CLOSINGS = {names.REFRESH_TAINT, names.COMPACTOR_TAINT, scheduling.CORDON.key}


class Applicant(NamedTuple):
    """A pod that waits for a node, or the next one that a template would give."""

    name: str
    shape: PodShape
    pod: Pod | None = None
    definition: Runner | None = None
    """The file that sets its size."""

    @property
    def fleet(self) -> str:
        return next((t.value for t in self.shape.tolerations if t.key == names.FLEET), "")


def steps(case: Case, applicant: Applicant) -> Iterator[Step]:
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
    allowed = [o for o in case.offers if not scheduling.mismatch(applicant.shape, o.node)]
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
    yield from found
    yield from (f for f in taint_checks.refresh_taints(case, nodes) if f.severity != "note")
    if usable and not found:
        yield (
            f"{applicant.name} fits {taint_checks.named('pool', list(pools))}; "
            f"live nodes with room: {len(open_nodes)} of {len(nodes)}"
        )


def _nodes_for(case: Case, pod: PodShape) -> list[Node]:
    """Return the nodes that are meant for the pod, whatever closes them for now."""
    found = []
    for node in case.snapshot.nodes:
        shape = case.node_shapes[node.name]
        starting = startup_taints.of_node(node, case.pools.get(node.pool))
        lasting = tuple(
            taint
            for taint in shape.taints
            if taint.key not in _CLOSINGS
            and taint.key not in starting
            and not taint.key.startswith("node.kubernetes.io/")
        )
        if not node.leaving and not scheduling.mismatch(pod, shape._replace(taints=lasting)):
            found.append(node)
    return found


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


def _missing_pool(case: Case, applicant: Applicant, allowed: list[Offer]) -> Finding | None:
    """Blame a pool that the project defines and the cluster lacks, or the lack of any."""
    bundle = case.bundle
    for offer in bundle.offers if bundle else ():
        name = offer.pool.name
        if bundle and name not in case.pools and not offer.why_not(applicant.shape):
            key = next(k for k in bundle.origins if (k.kind, k.name) == ("NodePool", name))
            module = next(module.name for module in bundle.modules if key in module.origins)
            message = (
                f"{applicant.name} needs the pool {name} of the fleet {offer.pool.fleet}, "
                "which is defined but missing from the cluster"
            )
            fix = case.redeploy(module)
            return Finding("pool-missing", "error", message, fix, bundle.origins[key], subject=name)
    if allowed:
        return None
    fleet = applicant.fleet
    message = f"no pool takes {applicant.name}"
    if own := [offer for offer in case.offers if offer.pool.fleet == fleet]:
        barred = scheduling.mismatch(applicant.shape, own[0].node)
        message += f": on the pool {own[0].pool.name} it {barred}"
    elif fleet:
        message += f": the fleet {fleet} has no NodePool"
    elif applicant.pod:
        message += f": {applicant.pod.status.condition('PodScheduled').message}"
    fix = f"define a pool for it under modules/nodepools/defs/, then `{case.redeploy()}`"
    return Finding("pool-missing", "error", message.removesuffix(": "), fix, _origin(applicant))


def _origin(applicant: Applicant, key: str = "instance_type") -> Origin | None:
    return applicant.definition.origin(key) if applicant.definition else None


def _too_large(case: Case, applicant: Applicant, allowed: list[Offer]) -> Finding:
    def lacks(offer: Offer) -> list[Shortage]:
        return scheduling.shortages(applicant.shape.requests, offer.free)

    nearest = max(allowed, key=lambda offer: min(s.free / s.needed for s in lacks(offer)))
    worst = min(lacks(nearest), key=lambda shortage: shortage.free / shortage.needed)
    message = (
        f"{applicant.name} is too large for every pool that would take it; on the nearest, "
        f"{nearest.pool.name} ({nearest.instance.name}), it "
        + ", and it ".join(map(str, lacks(nearest)))
    )
    key = _KEYS.get(worst.cause, worst.cause)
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
    if not open_nodes:
        for key, fix in (
            (names.REFRESH_TAINT, f"osdc untaint-nodes {case.id}"),
            (scheduling.CORDON.key, "kubectl uncordon the nodes"),
            (names.COMPACTOR_TAINT, f"the compactor should reopen them; see osdc doctor {case.id}"),
        ):
            shapes = (case.node_shapes[node.name] for node in roomy)
            if nodes := [s.name for s in shapes if any(taint.key == key for taint in s.taints)]:
                message = (
                    f"{applicant.name} would fit {taint_checks.named('node', nodes)} "
                    f"but for the taint {key}, and no pool can launch another"
                )
                yield Finding("nodes-closed", "error", message, fix)
    for refusal in dict.fromkeys(refusals):
        # A limit that nothing waits on yet is doing its job.
        harmless = refusal.rule == "pool-at-limit" and not applicant.pod
        severity = ("note" if open_nodes else "warning") if harmless else refusal.severity
        yield replace(refusal, severity=severity)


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
