"""Kubernetes objects as plain dictionaries, and the key that identifies one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Manifest = dict[str, Any]


class ObjectKey(NamedTuple):
    """An object's identity. It holds the API group but no version, which can change."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "ObjectKey":
        metadata = manifest["metadata"]
        group = manifest["apiVersion"].rpartition("/")[0]
        return cls(group, manifest["kind"], metadata.get("namespace", ""), metadata["name"])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """Follow keys through nested mappings; give `default` where one is absent or null."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def pod_template(manifest: Manifest) -> Manifest | None:
    """Return the `metadata` and `spec` of the pods that an object creates, if it does."""
    template: Manifest | None = None
    match manifest["kind"]:
        case "Pod":
            template = manifest
        case "CronJob":
            template = dig(manifest, "spec", "jobTemplate", "spec", "template")
        case "DaemonSet" | "Deployment" | "StatefulSet" | "Job" | "AutoscalingRunnerSet":
            template = dig(manifest, "spec", "template")
    return template


def by_name(objects: list[Manifest]) -> dict[str, Manifest]:
    return {found["metadata"]["name"]: found for found in objects}


def being_deleted(found: Manifest) -> bool:
    return bool(found["metadata"].get("deletionTimestamp"))
