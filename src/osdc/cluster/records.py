"""What osdc keeps in a cluster: versioned JSON in ConfigMaps of its own namespace."""

import json
import random
from collections.abc import Callable, Mapping
from typing import Any

from osdc.clients import waiting
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules import objects

FORMAT_VERSION = 1
RECORD_LABEL = "osdc.io/record"

_FILE = "record.json"
_ATTEMPTS = 20


def ensure_namespace(client: KubeClient, name: str = names.SYSTEM_NAMESPACE) -> None:
    if client.get(kinds.NAMESPACE, name) is None:
        client.apply(objects.namespace(name))


def update(
    client: KubeClient,
    name: str,
    labels: Mapping[str, str],
    change: Callable[[dict[str, str]], dict[str, str]],
) -> dict[str, str]:
    """Change a ConfigMap's data and return it, starting again whenever a rival wrote first."""
    namespace = names.SYSTEM_NAMESPACE
    pauses = (random.uniform(0, 0.02 * attempt) for attempt in range(1, _ATTEMPTS))
    for _ in waiting.rounds(every=pauses):
        live = client.get(kinds.CONFIG_MAP, name, namespace)
        data = change(dig(live, "data", default={}))
        try:
            if live is None:
                new = objects.manifest("v1", "ConfigMap", name, namespace, labels=labels, data=data)
                client.create(new)
            elif data != live.get("data"):
                client.replace({**live, "data": data})
        except KubeError as error:
            if error.status != 409:
                raise
        else:
            return data
    raise OsdcError(f"others kept writing the ConfigMap {name}, {_ATTEMPTS} times; run again")


def _content(config_map: Manifest) -> dict[str, Any]:
    where = f"the ConfigMap {names.SYSTEM_NAMESPACE}/{config_map['metadata']['name']}"
    try:
        content = dict(json.loads(config_map["data"][_FILE]))
        newer = content.pop("version") > FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
        raise OsdcError(
            f"{where} is damaged; delete it, and the next deploy writes it again"
        ) from error
    if newer:
        raise OsdcError(f"{where} was written by a newer osdc; upgrade this one")
    return content


def read(client: KubeClient, name: str) -> dict[str, Any] | None:
    config_map = client.get(kinds.CONFIG_MAP, name, names.SYSTEM_NAMESPACE)
    return _content(config_map) if config_map else None


def read_all(client: KubeClient, record_type: str) -> list[dict[str, Any]]:
    found = client.list_objects(
        kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, labels=f"{RECORD_LABEL}={record_type}"
    )
    return [_content(config_map) for config_map in found]


def write(client: KubeClient, record_type: str, name: str, content: Mapping[str, Any]) -> None:
    data = {_FILE: json.dumps({"version": FORMAT_VERSION, **content}, separators=(",", ":"))}
    labels = {RECORD_LABEL: record_type}
    client.apply(
        objects.manifest("v1", "ConfigMap", name, names.SYSTEM_NAMESPACE, labels=labels, data=data)
    )
