"""What a module once applied and the cluster's render no longer holds."""

from contextlib import suppress

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.cluster.inventory import Inventory
from osdc.cluster.removal import Versioned
from osdc.modules.bundle import Bundle
from osdc.modules.facts import UNKNOWN

# Deleting one of these would take data, or other people's objects, with it.
NEVER_PRUNED = {kinds.CRD.name, kinds.NAMESPACE.name, kinds.VOLUME_CLAIM.name}


def surplus_of(inventory: Inventory, bundle: Bundle, module: str) -> list[Versioned]:
    """Return the recorded keys that the render lacks. A sandbox records provided workloads too."""
    # While a name is unknown, any recorded object of that kind may be the one that it stands for.
    kept_kinds = NEVER_PRUNED | {key.kind for key in bundle.origins if UNKNOWN in key.name}
    return [
        (entry.api_version, key)
        for key, entry in inventory.of(module).objects.items()
        if key not in bundle.origins and key.kind not in kept_kinds
    ]


def _rendered_under_another_key(client: KubeClient, bundle: Bundle, old: Versioned) -> bool:
    """kustomize puts a namespace on any kind that it does not know, and the server ignores it."""
    api_version, key = old
    namespaces = {
        k.namespace or "default"
        for k in bundle.origins
        if k._replace(namespace=key.namespace) == key
    }
    with suppress(KindMissing):
        return bool(namespaces) and (
            (key.namespace or "default") in namespaces
            or not client.kind(api_version, key.kind).namespaced
        )
    return False


def prunable(
    client: KubeClient, inventory: Inventory, bundle: Bundle, module: str
) -> list[Versioned]:
    surplus = surplus_of(inventory, bundle, module)
    return [old for old in surplus if not _rendered_under_another_key(client, bundle, old)]
