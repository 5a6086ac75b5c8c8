"""A node whose startup taint nothing clears takes no pod, and Karpenter waits for it for ever."""

from collections.abc import Iterator

from osdc.checks.context import ClusterView, Fault, each_cluster, error
from osdc.model import names, startup_taints, wording
from osdc.model.startup_taints import Stuck


@each_cluster
def startup_taints_get_cleared(view: ClusterView) -> Iterator[Fault]:
    bundle = view.bundle
    if bundle is None:
        return
    removers = startup_taints.removers(bundle.of_kind("DaemonSet"))
    usable = (pool for pool in bundle.pools.values() if pool.has_class)
    by_taint: dict[str, list[Stuck]] = {}
    for stuck in startup_taints.stuck_on_pools(usable, removers):
        by_taint.setdefault(stuck.taint, []).append(stuck)
    for taint, found in by_taint.items():
        cause, pools = found[0].cause, [stuck.name for stuck in found]
        origin = bundle.origins[cause.remover or bundle.key_of_pool(pools[0])]
        fix = (
            "let the DaemonSet select these nodes and tolerate all of their taints"
            if cause.remover
            else "remove the taint, or annotate the pods of the DaemonSet that clears it "
            f"with {names.CLEARS_TAINT}: {taint}"
        )
        message = f"nodes of {wording.listing(pools)} keep the startup taint {taint}: {cause}"
        yield Fault(error("taint-never-cleared", origin, taint, message, fix), cause=taint)
