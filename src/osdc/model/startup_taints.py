"""Which DaemonSet takes which startup taint off which node."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from osdc.model import names
from osdc.model.karpenter.pools import Pool
from osdc.model.kube import scheduling
from osdc.model.kube.manifests import Manifest, ObjectKey, being_deleted, dig
from osdc.model.kube.nodes import Node
from osdc.model.kube.scheduling import Mismatch, NodeShape, PodShape

_CLEARED_UNANNOUNCED = {
    "cilium": "node.cilium.io/agent-not-ready",
    **{f"{d}-csi-node": f"{d}.csi.aws.com/agent-not-ready" for d in ("ebs", "efs", "fsx", "s3")},
}
"""Per DaemonSet of a well-known add-on, the taint that goes once its pod is up."""
# These come and go, and DaemonSet pods tolerate most of them unasked.
_PASSING = ("node.kubernetes.io/", "karpenter.sh/unregistered", names.DISRUPTED_TAINT)


def cleared_by(annotations: Mapping[str, str], daemon_set: str) -> list[str]:
    """Return the taints that a pod with these annotations clears, in a DaemonSet of this name."""
    declared = str(annotations.get(names.CLEARS_TAINT, _CLEARED_UNANNOUNCED.get(daemon_set, "")))
    return declared.replace(",", " ").split()


class Remover(NamedTuple):
    key: ObjectKey
    pod: PodShape
    clears: list[str]
    text: str
    """Of a DaemonSet that another tool deployed, and that names its taint only in its pod."""

    def handles(self, taint: str) -> bool:
        return taint in self.clears or taint in self.text


def removers(daemon_sets: Iterable[Manifest]) -> list[Remover]:
    """Read DaemonSets, live or rendered."""
    found = []
    for daemon_set in daemon_sets:
        metadata, template = daemon_set["metadata"], daemon_set["spec"]["template"]
        key = ObjectKey("apps", "DaemonSet", metadata.get("namespace", ""), metadata["name"])
        clears = cleared_by(dig(template, "metadata", "annotations", default={}), key.name)
        managers = [entry.get("manager") for entry in metadata.get("managedFields", ())]
        foreign = managers and names.FIELD_MANAGER not in managers
        containers = [template["spec"].get(part) for part in ("initContainers", "containers")]
        text = json.dumps(containers) if foreign and not clears else ""
        if (clears or text) and not being_deleted(daemon_set):
            found.append(Remover(key, PodShape.parse(template["spec"]), clears, text))
    return found


def of_node(node: Node, pool: Pool | None) -> list[str]:
    declared = [taint.key for taint in pool.startup_taints] if pool else ()
    keys = (taint.key for taint in node.spec.taints)
    return [key for key in keys if key.startswith(names.STARTUP_TAINT_PREFIX) or key in declared]


class Cause(NamedTuple):
    """Why a startup taint stays: it has no remover, or that cannot run on the node."""

    remover: ObjectKey | None = None
    obstacle: Mismatch | None = None

    def __str__(self) -> str:
        if self.remover is None:
            return "no DaemonSet clears it"
        return f"its remover, {self.remover}, cannot run there: it {self.obstacle}"


def _cause(taint: str, node: NodeShape, among: Sequence[Remover]) -> Cause | None:
    causes = [Cause(r.key, scheduling.mismatch(r.pod, node)) for r in among if r.handles(taint)]
    return next(iter(causes), Cause()) if all(cause.obstacle for cause in causes) else None


def never_cleared(
    node: NodeShape, taints: Collection[str], among: Sequence[Remover]
) -> dict[str, Cause]:
    """Clear taints for as long as some remover can start, and return the rest."""
    node = node._replace(taints=tuple(t for t in node.taints if not t.key.startswith(_PASSING)))
    stuck = {taint: cause for taint in taints if (cause := _cause(taint, node, among))}
    if len(stuck) in (0, len(taints)):
        return stuck
    left = tuple(t for t in node.taints if t.key in stuck or t.key not in taints)
    return never_cleared(node._replace(taints=left), stuck, among)


class Stuck(NamedTuple):
    """A startup taint that stays on a node, or would on a pool's next one."""

    taint: str
    noun: str
    name: str
    cause: Cause


def stuck_on_pools(pools: Iterable[Pool], among: Sequence[Remover]) -> Iterator[Stuck]:
    for pool in pools:
        keys = [taint.key for taint in pool.startup_taints]
        found: dict[str, Cause] = {}
        for instance in pool.instance_types if keys else ():
            node = pool.node(instance, 0)._replace(taints=pool.taints + pool.startup_taints)
            found |= never_cleared(node, keys, among)
        yield from (Stuck(taint, "pool", pool.name, cause) for taint, cause in found.items())


def stuck_on_nodes(
    nodes: Iterable[Node], pools: Mapping[str, Pool], among: Sequence[Remover]
) -> Iterator[Stuck]:
    for node in nodes:
        if keys := of_node(node, pools.get(node.pool)):
            found = never_cleared(node.shape, keys, among)
            yield from (Stuck(taint, "node", node.name, cause) for taint, cause in found.items())


def stuck_without(
    doomed: Collection[ObjectKey],
    among: Sequence[Remover],
    pools: Mapping[str, Pool],
    nodes: Sequence[Node],
) -> dict[str, list[str]]:
    """Return, per taint, the pools and nodes that would keep it only because these objects go."""
    gone = {key.name for key in doomed if key.kind == "NodePool"}
    staying = [pool for name, pool in pools.items() if name not in gone]

    def stuck(removers: Sequence[Remover]) -> list[tuple[str, str]]:
        found = (*stuck_on_pools(staying, removers), *stuck_on_nodes(nodes, pools, removers))
        return [(each.taint, f"the {each.noun} {each.name}") for each in found]

    anyway = set(stuck(among))
    places: dict[str, list[str]] = {}
    for taint, place in stuck([remover for remover in among if remover.key not in doomed]):
        if (taint, place) not in anyway:
            places.setdefault(taint, []).append(place)
    return places
