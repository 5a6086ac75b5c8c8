"""What each module applied. Pruning trusts this and not labels, which ARC copies to its pods."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import records
from osdc.model import names
from osdc.model.kube.manifests import ObjectKey

_TYPE = "inventory"


class Entry(NamedTuple):
    """The digests are empty from just before a write until it is known to have succeeded."""

    api_version: str
    rendered: str = ""
    """A digest of the manifest that we sent."""
    applied: str = ""
    """A digest of the server's record of the fields that we own."""


class ReleaseKey(NamedTuple):
    namespace: str
    name: str


@dataclass
class ModuleRecord:
    objects: dict[ObjectKey, Entry] = field(default_factory=dict)
    releases: dict[ReleaseKey, str] = field(default_factory=dict)
    """Per Helm release, a digest of its chart and values."""


def _record_name(module: str) -> str:
    return f"osdc-inventory-{module.replace('_', '.')}"


def _stored_form(module: str, record: ModuleRecord) -> dict[str, Any]:
    return {
        "module": module,
        "objects": [[*key, *entry] for key, entry in sorted(record.objects.items())],
        "releases": [[*key, digest] for key, digest in sorted(record.releases.items())],
    }


class Inventory:
    def __init__(self, client: KubeClient, modules: dict[str, ModuleRecord]) -> None:
        self._client = client
        self.modules = modules
        self._stored = {name: _stored_form(name, record) for name, record in modules.items()}

    @classmethod
    def read(cls, client: KubeClient) -> Self:
        modules = {
            stored["module"]: ModuleRecord(
                {ObjectKey(*row[:4]): Entry(*row[4:]) for row in stored["objects"]},
                {ReleaseKey(*row[:2]): row[2] for row in stored["releases"]},
            )
            for stored in records.read_all(client, _TYPE)
        }
        return cls(client, modules)

    def of(self, module: str) -> ModuleRecord:
        return self.modules.setdefault(module, ModuleRecord())

    def save(self, module: str) -> None:
        """Write a module's record, if it changed."""
        current = _stored_form(module, self.of(module))
        if current != self._stored.get(module, _stored_form(module, ModuleRecord())):
            records.write(self._client, _TYPE, _record_name(module), current)
            self._stored[module] = current

    def forget(self, module: str) -> None:
        self._client.delete(kinds.CONFIG_MAP, _record_name(module), names.SYSTEM_NAMESPACE)
        self.modules.pop(module, None)
        self._stored.pop(module, None)
