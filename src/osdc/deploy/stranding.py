"""`check` vouches for the whole project. Deploying a part of it can still take a runner's nodes."""

from collections.abc import Iterable, Mapping, Sequence

import yaml

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.diff.changes import Change
from osdc.model import names, wording
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, ObjectKey, dig
from osdc.model.yaml_loader import SafeLoader
from osdc.modules.bundle import ModuleBundle

_WORLD = (kinds.NODE_POOL, kinds.SCALE_SET, kinds.CONFIG_MAP)


def _fleets_needed(scale_set: Manifest, templates: Mapping[str, str]) -> set[str]:
    runner = dig(scale_set, "spec", "template", "spec", default={})
    mounted = (
        templates.get(dig(volume, "configMap", "name"), "") for volume in runner.get("volumes", ())
    )
    jobs = [yaml.load(text, SafeLoader) for text in mounted]
    pods = [runner, *(dig(job, "spec", default={}) for job in jobs)]
    return {
        t["value"]
        for pod in pods
        for t in pod.get("tolerations", ())
        if t.get("key") == names.FLEET and "value" in t
    }


def _missing_fleets(objects: Iterable[Manifest]) -> dict[str, set[str]]:
    """Return, per scale set that takes jobs, the fleets that it needs and that have no pool."""
    fleets, templates, scale_sets = set(), {}, []
    for found in objects:
        if found["kind"] == kinds.NODE_POOL.name:
            fleets.add(dig(found, "spec", "template", "metadata", "labels", names.FLEET))
        elif found["kind"] == kinds.CONFIG_MAP.name:
            templates[found["metadata"]["name"]] = dig(
                found, "data", names.JOB_TEMPLATE_FILE, default=""
            )
        elif found["kind"] == kinds.SCALE_SET.name and found["spec"].get("maxRunners") != 0:
            scale_sets.append(found)
    return {s["metadata"]["name"]: _fleets_needed(s, templates) - fleets for s in scale_sets}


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
    except (KindMissing, yaml.YAMLError):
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
