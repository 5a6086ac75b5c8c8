"""Delete what the render no longer holds."""

from collections.abc import Iterable

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import removal
from osdc.cluster.inventory import Inventory
from osdc.cluster.removal import Versioned
from osdc.diff.pruning import prunable, surplus_of
from osdc.model import names, progress
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import ObjectKey, dig
from osdc.modules.bundle import Bundle

_MASS_COUNT = 5
_MASS_SHARE = 0.25


def refuse_mass_deletion(inventory: Inventory, bundle: Bundle, modules: Iterable[str]) -> None:
    for module in modules:
        doomed = [key.kind for _, key in surplus_of(inventory, bundle, module)]
        recorded = [key.kind for key in inventory.of(module).objects]
        for kind, plural in ((kinds.NODE_POOL.name, "pools"), (kinds.SCALE_SET.name, "scale sets")):
            count, of = doomed.count(kind), recorded.count(kind)
            if count > _MASS_COUNT and count > of * _MASS_SHARE:
                raise OsdcError(
                    f"this would delete {count} of the {of} {plural} of {module}; "
                    "if that is meant, pass --allow-mass-delete"
                )


def prune(client: KubeClient, inventory: Inventory, bundle: Bundle, modules: Iterable[str]) -> int:
    """Return how many objects were deleted."""
    doomed = {module: prunable(client, inventory, bundle, module) for module in modules}
    for module in list(doomed):
        if taint := _still_needed_remover(client, doomed[module]):
            progress.warn(f"{module} is not pruned yet: pools still set {taint}; deploy them first")
            del doomed[module]
    everything = [o for objects in doomed.values() for o in objects]
    for _, key in everything:
        progress.say(f"Deleting {key}")
    removal.delete_objects(client, everything, wait_for_pools=False)
    for module in doomed:
        for _, key in surplus_of(inventory, bundle, module):
            del inventory.of(module).objects[key]
    _hand_over_moved(inventory, bundle)
    for module in inventory.modules:
        inventory.save(module)
    return len(everything)


def _still_needed_remover(client: KubeClient, doomed: list[Versioned]) -> str | None:
    """Return a startup taint that would strand every new node if these objects went."""
    daemons = [
        client.get(kinds.DAEMON_SET, key.name, key.namespace or "default")
        for _, key in doomed
        if key.kind == kinds.DAEMON_SET.name
    ]
    cleared = {
        dig(d, "spec", "template", "metadata", "annotations", names.CLEARS_TAINT) for d in daemons
    } - {None}
    pools = client.list_objects(kinds.NODE_POOL) if cleared else []
    taints = (dig(pool, "spec", "template", "spec", "startupTaints", default=()) for pool in pools)
    return next((t["key"] for of_pool in taints for t in of_pool if t["key"] in cleared), None)


def _hand_over_moved(inventory: Inventory, bundle: Bundle) -> None:
    """Leave an object that moved between modules in the record of its new one alone."""
    owner = {
        key: module.name
        for module in bundle.modules
        for key in map(ObjectKey.of, module.objects)
        if key in inventory.of(module.name).objects
    }
    for name, record in inventory.modules.items():
        record.objects = {
            key: e for key, e in record.objects.items() if owner.get(key, name) == name
        }
