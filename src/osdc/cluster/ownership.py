"""Which live objects and Helm releases belong to which module."""

from collections import defaultdict
from typing import NamedTuple

from osdc.clients import parallel
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.clients.kube.kinds import Kind
from osdc.cluster.inventory import Inventory, ReleaseKey
from osdc.cluster.live_metadata import LiveMetadata
from osdc.model import names
from osdc.model.kube.manifests import Manifest, ObjectKey
from osdc.model.kube.pods import COMPONENT
from osdc.model.kube.views import Named

Owned = dict[ObjectKey, str]
"""Objects and their API versions."""

_MADE_BY_CONTROLLERS = {
    kinds.EVENT,
    kinds.NODE,
    kinds.POD,
    kinds.REPLICA_SET,
    kinds.LEASE,
    kinds.NODE_CLAIM,
    kinds.LISTENER,
    kinds.RUNNER_SET,
    kinds.RUNNER,
}


class Release(NamedTuple):
    key: ReleaseKey
    revision: int
    status: str
    created: str


def metadata_of(
    client: KubeClient, kind: Kind, namespace: str = "", labels: str = ""
) -> list[Manifest]:
    """List metadata. A kind whose CRD is not installed has no objects."""
    try:
        return client.list_metadata(kind, namespace, labels=labels)
    except KindMissing:
        return []


def key_of(kind: Kind, found: Named | Manifest) -> ObjectKey:
    """Take a view, or the `metadata` alone."""
    if isinstance(found, Named):
        return ObjectKey(kind.group, kind.name, found.namespace, found.name)
    return ObjectKey(kind.group, kind.name, found.get("namespace", ""), found["name"])


def by_module(client: KubeClient, inventory: Inventory) -> dict[str, Owned]:
    """Return the live objects in each module's inventory, and those that only carry its label.

    A module's own script, or the tool that ran the cluster before, leaves only the label.
    """
    recorded = {
        key: (module, entry.api_version)
        for module, record in inventory.modules.items()
        for key, entry in record.objects.items()
    }
    survey = LiveMetadata(client)
    survey.cover((version, key) for key, (_, version) in recorded.items())
    owned: dict[str, Owned] = defaultdict(dict)
    for key, (module, version) in recorded.items():
        if survey.metadata(version, key):
            owned[module][key] = version
    searched = [kind for kind in kinds.KNOWN.values() if kind not in _MADE_BY_CONTROLLERS]
    lists = parallel.run_all(
        lambda kind: metadata_of(client, kind, labels=names.MODULE), searched, lambda k: k.plural
    )
    for kind, listed in zip(searched, lists, strict=True):
        for metadata in listed:
            key, labels = key_of(kind, metadata), metadata["labels"]
            # ARC copies a scale set's labels to what it makes for it, and removes that itself.
            inherited = labels.get(COMPONENT) == "runner-scale-set-listener"
            if key not in recorded and not inherited and not metadata.get("ownerReferences"):
                owned[labels[names.MODULE]][key] = kind.api_version
    return dict(owned)


def releases(client: KubeClient) -> dict[ReleaseKey, Release]:
    """Return each Helm release's newest revision, from the labels of Helm's Secrets."""
    found = [
        Release(
            ReleaseKey(secret["namespace"], labels["name"]),
            int(labels["version"]),
            labels.get("status", ""),
            secret["creationTimestamp"],
        )
        for secret in client.list_metadata(kinds.SECRET, labels="owner=helm,name,version")
        if (labels := secret["labels"])["version"].isdecimal()
    ]
    return {release.key: release for release in sorted(found)}
