"""Taints that stay longer than they should."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from osdc.diagnose import containers
from osdc.diagnose.case import Case
from osdc.model import names, startup_taints, wording
from osdc.model.findings import Finding
from osdc.model.karpenter.pools import Pool
from osdc.model.kube import times
from osdc.model.kube.nodes import Node
from osdc.model.kube.views import since
from osdc.modules import registry
from osdc.modules.node_compactor.settings import CompactorSettings

STARTUP_SECONDS = 15 * 60
REFRESH_SECONDS = 6 * 3600
"""GitHub's default time limit for a job, by which a tainted node should have emptied."""


def _restoring(case: Case, taint: str) -> str:
    """Advise on bringing a remover back, or else on dropping its taint."""
    enabled = registry.enabled(case.project, case.cluster) if case.cluster else {}
    for name, module in enabled.items():
        if case.cluster and any(t.key == taint for t in module.startup_taints(case.cluster)):
            return f"osdc deploy-base {case.id}" if module.base else case.redeploy(name)
    return (
        f"list the module that clears it and deploy; or `{case.redeploy()}` to take it off "
        f"the pools, then `kubectl taint nodes --all {taint}-`"
    )


def never_cleared(case: Case, pools: Iterable[Pool], nodes: Iterable[Node]) -> Iterator[Finding]:
    """Find startup taints, on pools and on nodes, that no DaemonSet can clear."""
    places: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for stuck in (
        *startup_taints.stuck_on_pools(pools, case.removers),
        *startup_taints.stuck_on_nodes(nodes, case.pools, case.removers),
    ):
        places[stuck.taint, str(stuck.cause)][stuck.noun].append(stuck.name)
    for (key, cause), found in places.items():
        where = " and ".join(named(noun, of_noun) for noun, of_noun in found.items())
        message = f"the startup taint {key} is on {where}, and {cause}; no job can start there"
        yield Finding("startup-taint-without-remover", "error", message, _restoring(case, key))


def not_cleared_yet(case: Case, nodes: Iterable[Node]) -> Iterator[Finding]:
    """Find nodes whose remover exists, but has failed or takes too long."""
    stuck: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for node in nodes:
        keys = () if node.leaving else startup_taints.of_node(node, case.pools.get(node.pool))
        hopeless = startup_taints.never_cleared(node.shape, keys, case.removers) if keys else {}
        for key in (key for key in keys if key not in hopeless):
            owners = {remover.key.name for remover in case.removers if remover.handles(key)}
            pods = case.snapshot.pods_on(node.name)
            pod = next((pod for pod in pods if pod.metadata.owner("DaemonSet") in owners), None)
            fault = containers.fault(pod) if pod else None
            age = node.metadata.age(case.now)
            if fault or age > STARTUP_SECONDS:
                state = f"{pod.metadata.path} is {pod.status.phase}" if pod else "has no pod"
                cause = fault.message if fault else f"its remover {state}"
                stuck[key].append((node.name, f"after {times.readable_duration(age)}, {cause}"))
    for key, found in stuck.items():
        yield Finding(
            "startup-taint-stuck",
            "error",
            f"the startup taint {key} is still on {named('node', [name for name, _ in found])}; "
            f"on {found[0][0]}, {found[0][1]}",
            "read that pod's log and cure it; Karpenter counts these nodes as coming capacity",
        )


def refresh_taints(case: Case, nodes: Iterable[Node]) -> Iterator[Finding]:
    ages: dict[str, float | None] = {}
    for node in nodes:
        if (taint := node.taint(names.REFRESH_TAINT)) and not node.leaving:
            ages[node.name] = since(taint.time_added, case.now) if taint.time_added else None
    # We date every taint that we set, so an undated one may be of any age.
    stale = {name: age for name, age in ages.items() if age is None or age > REFRESH_SECONDS}
    fix = f"osdc untaint-nodes {case.id}, or osdc recycle-nodes {case.id} to replace them"
    if stale:
        oldest = max(filter(None, stale.values()), default=0)
        age = f"for up to {times.readable_duration(oldest)}" if oldest else "since an unknown time"
        message = (
            f"the refresh taint {names.REFRESH_TAINT} has kept new jobs off "
            f"{named('node', list(stale))} {age}"
        )
        yield Finding("stale-refresh-taint", "warning", message, fix)
    if recent := [name for name in ages if name not in stale]:
        message = f"the refresh taint {names.REFRESH_TAINT} is emptying {named('node', recent)}"
        yield Finding("refresh-in-progress", "note", message)


def left_by_compactor(case: Case) -> Iterator[Finding]:
    """Find the taints of a compactor that is gone, or that has another key now."""
    keys = {names.COMPACTOR_TAINT, case.settings(CompactorSettings).taint_key}
    for key in sorted(keys - {case.compactor_taint} if case.compactor else keys):
        if nodes := [n.name for n in case.snapshot.nodes if n.taint(key) and not n.leaving]:
            message = f"no compactor will take the taint {key} off {named('node', nodes)}"
            fix = f"kubectl taint nodes {' '.join(nodes)} {key}-"
            yield Finding("compactor-taint-left", "warning", message, fix)


def named(noun: str, items: list[str]) -> str:
    """Write `the node a`, or `2 nodes (a, b)`."""
    if len(items) == 1:
        return f"the {noun} {items[0]}"
    return f"{wording.count(len(items), noun)} ({wording.listing(items, most=10)})"
