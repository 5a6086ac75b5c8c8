"""A node whose startup taint nothing clears takes no pod, and Karpenter waits for it for ever."""

from collections.abc import Iterator
from typing import NamedTuple

from osdc.checks.survey import ClusterView, Fault, each_cluster, error
from osdc.model import names, wording
from osdc.model.karpenter.pools import Offering
from osdc.model.kube import scheduling
from osdc.model.kube.manifests import ObjectKey, dig
from osdc.model.kube.scheduling import Mismatch, PodShape
from osdc.model.kube.taints import EVERYTHING, Taint

_CLEARED_BY_ADD_ONS = {"ebs.csi.aws.com/agent-not-ready", "efs.csi.aws.com/agent-not-ready"}


class _Remover(NamedTuple):
    key: ObjectKey
    pod: PodShape


def _runs_everywhere(pod: PodShape) -> bool:
    return EVERYTHING in pod.tolerations and not pod.selector and pod.affinity is None


def _stuck(
    offer: Offering, removers: dict[str, list[_Remover]], safe: set[str]
) -> dict[Taint, Mismatch | None]:
    """Clear taints for as long as some remover can start; return the rest with their obstacle."""
    left = [t for t in offer.pool.startup_taints if t.key not in safe]
    while True:
        node = offer.node._replace(taints=(*offer.node.taints, *left))
        stuck: dict[Taint, Mismatch | None] = {}
        for taint in left:
            obstacles = [scheduling.mismatch(r.pod, node) for r in removers.get(taint.key, ())]
            if all(obstacles):
                stuck[taint] = obstacles[0] if obstacles else None
        if len(stuck) in (0, len(left)):
            return stuck
        left = list(stuck)


@each_cluster
def startup_taints_get_cleared(view: ClusterView) -> Iterator[Fault]:
    bundle = view.bundle
    if bundle is None:
        return
    removers: dict[str, list[_Remover]] = {}
    for daemon in bundle.of_kind("DaemonSet"):
        key = ObjectKey.of(daemon)
        cleared = dig(daemon, "spec", "template", "metadata", "annotations", names.CLEARS_TAINT)
        removers.setdefault(str(cleared), []).append(_Remover(key, bundle.daemons[key]))
    pools: dict[str, dict[str, Mismatch | None]] = {}
    # Most removers run everywhere, which needs no look at each pool.
    safe = _CLEARED_BY_ADD_ONS | {
        key for key, found in removers.items() if any(_runs_everywhere(r.pod) for r in found)
    }
    for offer in bundle.offerings:
        for taint, obstacle in _stuck(offer, removers, safe).items():
            pools.setdefault(taint.key, {}).setdefault(offer.pool.name, obstacle)
    for taint_key, obstacles in pools.items():
        pool, obstacle = next(iter(obstacles.items()))
        if obstacle:
            remover = removers[taint_key][0].key
            origin, cause = bundle.origins[remover], f"its remover, {remover}, {obstacle}"
            fix = "let the DaemonSet select these nodes and tolerate all of their taints"
        else:
            origin = next(
                at for k, at in bundle.origins.items() if (k.kind, k.name) == ("NodePool", pool)
            )
            cause = "no DaemonSet clears it"
            fix = (
                "remove the taint, or annotate the pods of the DaemonSet that clears it "
                f"with {names.CLEARS_TAINT}: {taint_key}"
            )
        message = (
            f"nodes of {wording.listing(obstacles)} keep the startup taint {taint_key}: {cause}"
        )
        yield Fault(error("taint-never-cleared", origin, taint_key, message, fix), cause=taint_key)
