"""Read a kustomization without kustomize, as far as `resources` and `namespace` go."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from osdc.config import folders, text_files
from osdc.config.source import SourceList, SourceMap
from osdc.model.findings import Origin
from osdc.model.kube.manifests import Manifest, ObjectKey, dig
from osdc.modules.declaration import Defined
from osdc.modules.own import documents
from osdc.modules.own.documents import invalid

_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLAIN_KEYS = {"apiVersion", "kind", "metadata", "resources", "namespace"}
_REMOTE = re.compile(r"\w+://|git@|github\.com/")
_CLUSTER_WIDE = re.compile(
    r"Namespace|Node|PersistentVolume|ClusterRole(Binding)?|CustomResourceDefinition|APIService"
    r"|(Storage|Priority|Runtime|Ingress|Device|VolumeAttributes)Class|CSIDriver|FlowSchema"
    r"|PriorityLevelConfiguration|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy\w*)"
    r"|NodePool|NodeClaim|EC2NodeClass|ENIConfig"
)
_DOTTED_GROUPS = {f"{name}.k8s.io" for name in ("rbac.authorization", "networking", "coordination")}
_LEFT_OUT = ("metadata", "annotations", "config.kubernetes.io/local-config")
# `namespace` also rewrites references inside these.
_REFERRING = re.compile(
    r"\w*RoleBinding|\w+WebhookConfiguration|CustomResourceDefinition|APIService"
)


class Listing(NamedTuple):
    origin: Origin
    objects: list[Defined]
    exact: bool
    """Whether kustomize would give these objects too. If not, they are as listed."""


def _with_metadata(manifest: Manifest, **fields: str) -> Manifest:
    return {**manifest, "metadata": {**manifest["metadata"], **fields}}


def _moved(manifest: Manifest, namespace: str) -> Manifest:
    if manifest["kind"] == "Namespace":
        return _with_metadata(manifest, name=namespace)
    if _CLUSTER_WIDE.fullmatch(manifest["kind"]):
        return manifest
    return _with_metadata(manifest, namespace=namespace)


def scoped(manifest: Manifest) -> Manifest:
    """Give an object the namespace that kubectl would, as far as its kind is known."""
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
    key = ObjectKey.of(manifest)
    built_in = "." not in key.group or key.group in _DOTTED_GROUPS
    if not _CLUSTER_WIDE.fullmatch(key.kind) and (key.namespace or built_in):
        metadata["namespace"] = key.namespace or "default"
    return {**manifest, "metadata": metadata}


def _settings(path: Path, root: Path) -> tuple[SourceMap, list[tuple[str, Origin]]]:
    """Return a kustomization's keys, and its resources with their lines."""
    file = folders.shown(path, root)
    found = documents.mappings(text_files.read_text(path, file), file)
    if len(found) != 1:
        fix = "write one mapping, with a list under `resources:`"
        raise invalid(Origin(file, 1), f"the file has {len(found)} documents", fix)
    (keys,) = found
    listed = keys.get("resources") or SourceList(keys.origin)
    if not isinstance(listed, SourceList) or not all(isinstance(e, str) and e for e in listed):
        fix = "list one file or folder a line, after a `- `"
        raise invalid(keys.origins["resources"], "resources is not a list of paths", fix)
    if not isinstance(keys.get("namespace") or "", str):
        raise invalid(keys.origins["namespace"], "namespace is not a name", "write one name")
    return keys, list(zip(listed, listed.origins, strict=True))


def _resource(entry: str, origin: Origin, folder: Path, root: Path, above: list[Path]) -> Listing:
    path = Path(os.path.normpath(folder / entry))
    if os.path.isfile(path):  # noqa: PTH113 - unlike Path, it takes names that are too long
        if not path.resolve().is_relative_to(folder.resolve()):
            fix = "move the file here, or list a folder that has a kustomization.yaml"
            raise invalid(origin, f"kustomize reads no file outside its folder: {entry}", fix)
        objects = documents.read(path, root)
        return Listing(origin, objects, exact=not any(dig(m, *_LEFT_OUT) for m, _ in objects))
    if _REMOTE.match(entry):
        return Listing(origin, [], exact=False)
    for name in _FILES:
        if os.path.isfile(path / name):  # noqa: PTH113
            if path.resolve() in above:
                raise invalid(origin, f"{entry} includes itself", "take it off the list")
            return _read(path / name, root, above)
    message = f"{entry[:200]} is neither a file nor a folder with a kustomization.yaml"
    raise invalid(origin, message, "correct the path, or take it off the list")


def _read(path: Path, root: Path, above: list[Path]) -> Listing:
    keys, entries = _settings(path, root)
    chain = [*above, path.parent.resolve()]
    parts = [_resource(entry, origin, path.parent, root, chain) for entry, origin in entries]
    objects = [found for part in parts for found in part.objects]
    exact = set(keys) <= _PLAIN_KEYS and all(part.exact for part in parts)
    if namespace := keys.get("namespace"):
        exact = exact and not any(_REFERRING.fullmatch(m["kind"]) for m, _ in objects)
        objects = [Defined(_moved(manifest, namespace), at) for manifest, at in objects]
    return Listing(keys.origin, objects, exact)


def read(path: Path, root: Path) -> Listing:
    """Return what a kustomization lists, or raise FindingsError."""
    listing = _read(path, root, [])
    return listing._replace(objects=[Defined(scoped(m), at) for m, at in listing.objects])
