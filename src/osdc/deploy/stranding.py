"""`check` vouches for the whole project. Deploying a part of it can still take a runner's nodes."""

from collections.abc import Collection, Sequence

import msgspec

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.diff.changes import Change
from osdc.model import names, wording
from osdc.model.arc import job_needs
from osdc.model.arc.scale_sets import ScaleSet
from osdc.model.errors import OsdcError
from osdc.model.karpenter import pools
from osdc.model.kube.manifests import Manifest, ObjectKey
from osdc.model.kube.views import grouped
from osdc.modules.bundle import ModuleBundle

_WORLD = (kinds.NODE_POOL, kinds.SCALE_SET, kinds.CONFIG_MAP)


def _missing_fleets(objects: Collection[Manifest]) -> dict[str, set[str]]:
    """Return, per scale set that takes jobs, the fleets that it needs and that have no pool."""
    of_kind, needs = grouped(objects, lambda found: found["kind"]), job_needs.read(objects)
    fleets = {pool.fleet for pool in pools.read(of_kind.get(kinds.NODE_POOL.name, []), ()).values()}
    return {
        scale_set.name: {pod.fleet for pod in needs[scale_set.name].pods} - fleets - {""}
        for scale_set in map(ScaleSet.of, of_kind.get(kinds.SCALE_SET.name, []))
        if scale_set.cap != 0 and scale_set.name in needs
    }


def refuse(
    client: KubeClient, cluster_id: str, modules: Sequence[ModuleBundle], changes: Sequence[Change]
) -> None:
    """Refuse to leave a scale set that works now without a fleet."""
    if not any(
        c.action != "create" and c.key.kind in {kind.name for kind in _WORLD} for c in changes
    ):
        return
    try:
        live = {
            ObjectKey.of(o): o
            for kind in _WORLD
            for o in client.list_objects(kind, names.RUNNER_NAMESPACE)
        }
        before = _missing_fleets(live.values())
    except (KindMissing, msgspec.ValidationError):
        return  # No runner works as it is, or a scale set is broken and this may mend it.
    for change in changes:
        if change.action == "delete":
            live.pop(change.key, None)
    live.update((ObjectKey.of(o), o) for module in modules for o in module.objects)
    stranded = [
        f"{name} (fleet {wording.listing(sorted(missing))})"
        for name, missing in _missing_fleets(live.values()).items()
        if missing and before.get(name) == set()
    ]
    if stranded:
        raise OsdcError(
            f"this part alone would leave no pool for {wording.listing(stranded)}; "
            f"`osdc deploy {cluster_id}` changes pools and runners together"
        )
