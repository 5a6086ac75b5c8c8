"""Which DaemonSet takes which startup taint off which node."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from osdc.model import names
from osdc.model.karpenter.pools import Pool
from osdc.model.kube import scheduling
from osdc.model.kube.manifests import Manifest, ObjectKey, being_deleted, dig
from osdc.model.kube.nodes import Node
from osdc.model.kube.scheduling import CORDON, NodeShape, PodShape
from osdc.model.names import FIELD_MANAGER

_CLEARED_BY_THEIR_DRIVERS = "/agent-not-ready"
# These come and go, and DaemonSet pods tolerate most of them unasked.
_PASSING = ("node.kubernetes.io/", CORDON.key, names.DISRUPTED_TAINT)


class Remover(NamedTuple):
    key: ObjectKey
    pod: PodShape
    clears: frozenset[str]
    text: str
    """Of a DaemonSet that another tool deployed, and that names its taint only in its pod."""

    def handles(self, taint: str) -> bool:
        return taint in self.clears or taint in self.text

    def obstacle(self, node: NodeShape) -> scheduling.Mismatch | None:
        lasting = tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING))
        return scheduling.mismatch(self.pod, node._replace(taints=lasting))


def removers(daemon_sets: Iterable[Manifest]) -> list[Remover]:
    found = []
    for daemon_set in daemon_sets:
        if being_deleted(daemon_set):
            continue
        metadata, template = daemon_set["metadata"], daemon_set["spec"]["template"]
        declared = dig(template, "metadata", "annotations", names.CLEARS_TAINT, default="")
        ours = any(e.get("manager") == FIELD_MANAGER for e in metadata.get("managedFields", ()))
        containers = [template["spec"].get(key) for key in ("initContainers", "containers")]
        found.append(
            Remover(
                ObjectKey("apps", "DaemonSet", metadata["namespace"], metadata["name"]),
                PodShape.parse(template["spec"]),
                frozenset(declared.replace(",", " ").split()),
                "" if ours or declared else json.dumps(containers),
            )
        )
    return found


def of_pool(pool: Pool) -> list[str]:
    return [t.key for t in pool.startup_taints if not t.key.endswith(_CLEARED_BY_THEIR_DRIVERS)]


def of_node(node: Node, pool: Pool | None) -> list[str]:
    declared = of_pool(pool) if pool else ()
    keys = (taint.key for taint in node.spec.taints)
    return [key for key in keys if key.startswith(names.STARTUP_TAINT_PREFIX) or key in declared]


def new_node(pool: Pool) -> NodeShape | None:
    """Return a node as the pool launches it, startup taints and all."""
    if not pool.instance_types:
        return None
    return pool.node(pool.instance_types[0], 0)._replace(taints=pool.taints + pool.startup_taints)


def why_never_cleared(taint: str, node: NodeShape, among: Iterable[Remover]) -> str:
    """Say why no DaemonSet can clear a taint on this node, or nothing if one can."""
    obstacles = {str(r.key): r.obstacle(node) for r in among if r.handles(taint)}
    if not obstacles:
        return "no DaemonSet clears it"
    if not all(obstacles.values()):
        return ""
    remover, obstacle = next(iter(obstacles.items()))
    return f"its remover, {remover}, cannot run there: it {obstacle}"
