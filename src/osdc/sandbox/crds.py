"""The custom kinds of a sandbox: schemaless ones, with the real CRDs laid over them."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml

from osdc.clients import parallel, paths
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.clients.kube.kinds import Kind
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.yaml_loader import SafeLoader
from osdc.modules import objects

CUSTOM_KINDS = [
    kind
    for kind in kinds.KNOWN.values()
    if "." in kind.group and not kind.group.endswith(".k8s.io")
]


def schemaless(kind: Kind) -> Manifest:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": kind.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": anything},
        "subresources": {"status": {}},
    }
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [version],
    }
    name = f"{kind.plural}.{kind.group}"
    return objects.manifest(kinds.CRD.api_version, kinds.CRD.name, name, spec=spec)


def _without_descriptions(value: Any) -> Any:
    """Descriptions are two thirds of a CRD, and validate nothing."""
    if isinstance(value, list):
        return [_without_descriptions(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in {"default", "enum"} else _without_descriptions(item)
        for key, item in value.items()
        if key != "description" or not isinstance(item, str)
    }


def _parse(path: Path, text: bytes) -> list[Manifest]:
    try:
        documents = list(yaml.load_all(text, SafeLoader))
    except yaml.YAMLError as error:
        raise OsdcError(f"{path} is not valid YAML: {error}") from error
    return [
        _without_descriptions(document)
        for document in documents
        if dig(document, "kind") == kinds.CRD.name and dig(document, "metadata", "name")
    ]


def _read_file(path: Path) -> list[Manifest]:
    """Parsing ARC's CRDs takes seconds, so the result is kept by the file's digest."""
    text = path.read_bytes()
    kept = paths.cache_dir() / "crds-1" / f"{hashlib.sha256(text).hexdigest()}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(kept.read_bytes(), type=list[Manifest])
    found = _parse(path, text)
    with suppress(OSError):
        paths.write_atomically(kept, msgspec.json.encode(found))
    return found


def read(folder: Path) -> list[Manifest]:
    files = sorted(path for path in folder.iterdir() if path.suffix in {".yaml", ".yml", ".json"})
    found = [crd for path in files for crd in _read_file(path)]
    if not found:
        raise OsdcError(f"no file in {folder} holds a CustomResourceDefinition")
    return found


def install(client: KubeClient, real: list[Manifest]) -> list[Manifest]:
    """Install the real CRDs, and a schemaless one for each kind that has none. Return them."""
    present = {m["name"]: m["resourceVersion"] for m in client.list_metadata(kinds.CRD)}
    missing = [c for c in map(schemaless, CUSTOM_KINDS) if c["metadata"]["name"] not in present]
    wanted = {crd["metadata"]["name"]: crd for crd in (*missing, *real)}

    def write(name: str) -> None:
        crd = wanted[name]
        # Apply would be simpler, but costs the server far more for a schema of this size.
        if name in present:
            metadata = {**crd["metadata"], "resourceVersion": present[name]}
            client.replace({**crd, "metadata": metadata})
        else:
            client.create(crd)

    parallel.run_all(write, wanted, lambda name: f"cannot install the CRD {name}", workers=4)
    return list(wanted.values())


def served(client: KubeClient, crds: list[Manifest]) -> bool:
    """Ask discovery: to give the CRDs' status, the server would encode their schemas too."""
    try:
        for spec in (crd["spec"] for crd in crds):
            for version in filter(lambda version: version["served"], spec["versions"]):
                client.discover(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
    except KindMissing:
        return False
    return True
