"""Small questions about objects, and the parts that every stand-in writes."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from osdc.clients.kube.kinds import Kind
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules import objects
from osdc.sandbox import marks


def name(found: Manifest) -> str:
    return str(found["metadata"]["name"])


def namespace(found: Manifest) -> str:
    return str(found["metadata"].get("namespace", ""))


def uid(found: Manifest) -> str:
    return str(found["metadata"]["uid"])


def labels(found: Manifest) -> dict[str, str]:
    return dig(found, "metadata", "labels") or {}


def annotations(found: Manifest) -> dict[str, str]:
    return dig(found, "metadata", "annotations") or {}


def deleting(found: Manifest) -> bool:
    return "deletionTimestamp" in found["metadata"]


def owner(found: Manifest, field: str) -> str:
    """Return the `kind`, `name` or `uid` of an object's first owner."""
    return str((found["metadata"].get("ownerReferences") or [{}])[0].get(field, ""))


def condition(found: Manifest, type_: str) -> Manifest:
    conditions = dig(found, "status", "conditions", default=())
    return next((each for each in conditions if each["type"] == type_), {})


def phase(pod: Manifest) -> str:
    return str(pod["status"].get("phase", "Pending"))


def ended(pod: Manifest) -> bool:
    return phase(pod) in {"Succeeded", "Failed"}


def ready(pod: Manifest) -> bool:
    return not deleting(pod) and condition(pod, "Ready").get("status") == "True"


def node_of(pod: Manifest) -> str:
    return str(pod["spec"].get("nodeName", ""))


def is_daemon(pod: Manifest) -> bool:
    return owner(pod, "kind") == "DaemonSet"


def variables(container: Manifest) -> dict[str, str]:
    """Return the variables that have a written value."""
    written = container.get("env") or ()
    return {
        e["name"]: e.get("value", "").replace("$$", "$") for e in written if "valueFrom" not in e
    }


def mounted_file(pod: Manifest, container: Manifest, path: str) -> tuple[str, str] | None:
    """Return the ConfigMap and the key behind a path in a container."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    folder, _, key = path.rpartition("/")
    for mount in container.get("volumeMounts", ()):
        config_map = dig(volumes[mount["name"]], "configMap", "name")
        if config_map and mount["mountPath"].rstrip("/") == folder:
            return config_map, key
    return None


def grouped(found: Iterable[Manifest], key: Callable[[Manifest], str]) -> dict[str, list[Manifest]]:
    groups = defaultdict(list)
    for each in found:
        groups[key(each)].append(each)
    return groups


def stamp() -> str:
    return times.timestamp(time.time())


def conditions(found: Manifest, states: Mapping[str, bool], **details: str) -> list[Manifest]:
    """Build conditions. One that stays as it is keeps its time."""
    built = []
    for type_, holds in states.items():
        old, status = condition(found, type_), str(holds)
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        built.append(
            {"type": type_, "status": status, "lastTransitionTime": since or stamp(), **details}
        )
    return built


def made_by(
    stand_in: str, kind: Kind, metadata: Manifest, *, parent: Manifest | None = None, **body: Any
) -> Manifest:
    """Build an object that says which stand-in made it."""
    notes = {**metadata.get("annotations", {}), marks.STAND_IN: stand_in}
    whole = {**metadata, "annotations": notes}
    if parent:
        reference = {"apiVersion": parent["apiVersion"], "kind": parent["kind"]}
        whole["ownerReferences"] = [
            {**reference, "name": name(parent), "uid": uid(parent), "controller": True}
        ]
    header = {"apiVersion": kind.api_version, "kind": kind.name}
    return {**header, "metadata": objects.present(whole), **body}
