"""`check` vouches for the whole project. Deploying a part of it can still take a runner's nodes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import yaml

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.diff.changes import Change
from osdc.model import names, wording
from osdc.model.arc.scale_sets import ScaleSet
from osdc.model.errors import OsdcError
from osdc.model.karpenter import pools
from osdc.model.kube.manifests import Manifest, ObjectKey, by_name, dig
from osdc.model.kube.pods import Template
from osdc.model.kube.views import grouped
from osdc.model.yaml_loader import SafeLoader
from osdc.modules.bundle import ModuleBundle

_WORLD = (kinds.NODE_POOL, kinds.SCALE_SET, kinds.CONFIG_MAP)


def _fleets_needed(scale_set: ScaleSet, templates: Mapping[str, str]) -> set[str]:
    job = yaml.load(templates.get(scale_set.hook_config_map) or "{}", SafeLoader)
    pods = (scale_set.spec.template, Template.of(job))
    return {t.value for pod in pods for t in pod.shape.tolerations if t.key == names.FLEET} - {""}


def _missing_fleets(objects: Iterable[Manifest]) -> dict[str, set[str]]:
    """Return, per scale set that takes jobs, the fleets that it needs and that have no pool."""
    of_kind = defaultdict(list, grouped(objects, lambda found: found["kind"]))
    fleets = {pool.fleet for pool in pools.read(of_kind[kinds.NODE_POOL.name], ()).values()}
    templates = {
        name: dig(found, "data", names.JOB_TEMPLATE_FILE, default="")
        for name, found in by_name(of_kind[kinds.CONFIG_MAP.name]).items()
    }
    scale_sets = map(ScaleSet.of, of_kind[kinds.SCALE_SET.name])
    return {s.name: _fleets_needed(s, templates) - fleets for s in scale_sets if s.cap != 0}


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
    except (KindMissing, yaml.YAMLError, msgspec.ValidationError):
        return  # No runner works as it is, or a template is broken and this may mend it.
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
