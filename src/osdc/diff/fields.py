"""Compare two manifests field by field."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.model.yaml_loader import SafeLoader

# Set by the server, or by Helm and kubectl for their own use.
_VOLATILE = {
    "managedFields",
    "resourceVersion",
    "generation",
    "uid",
    "creationTimestamp",
    "finalizers",
}
_BOOKKEEPING = {
    "kubectl.kubernetes.io/last-applied-configuration",
    "deprecated.daemonset.template.generation",
}
_LONGEST_VALUE = 60


class FieldChange(NamedTuple):
    path: str
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{self.path}: {_shown(self.before)} -> {_shown(self.after)}"


def _shown(value: Any) -> str:
    if value is None:
        return "(absent)"
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_VALUE and "\n" not in text else f"({len(text)} characters)"


def _by_name(items: Any) -> dict[str, Any] | None:
    if not all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items):
        return None
    named = {item["name"]: item for item in items}
    return named if len(named) == len(items) else None


def compare(before: Any, after: Any, path: str = "") -> Iterator[FieldChange]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from compare(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _compare_lists(before, after, path)
    elif {before is None, after is None} != {True, False} or (
        after if before is None else before
    ) not in ({}, []):
        yield FieldChange(path, before, after)


def _compare_lists(before: list[Any], after: list[Any], path: str) -> Iterator[FieldChange]:
    old, new = _by_name(before), _by_name(after)
    if old is not None and new is not None and old != new:
        for name in {**old, **new}:
            yield from compare(old.get(name), new.get(name), f"{path}[{name}]")
    elif len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from compare(*pair, f"{path}[{index}]")
    else:
        yield FieldChange(path, before, after)


def _comparable(manifest: Manifest) -> Manifest:
    metadata = {key: value for key, value in manifest["metadata"].items() if key not in _VOLATILE}
    annotations = {
        k: v for k, v in (metadata.get("annotations") or {}).items() if k not in _BOOKKEEPING
    }
    content = {**manifest, "status": None, "metadata": {**metadata, "annotations": annotations}}
    if manifest["kind"] == "ConfigMap" and names.JOB_TEMPLATE_FILE in (
        data := manifest.get("data") or {}
    ):
        try:
            template = yaml.load(data[names.JOB_TEMPLATE_FILE], SafeLoader)
        except yaml.YAMLError:
            return content
        content["data"] = {**data, names.JOB_TEMPLATE_FILE: template}
    return content


def changed_fields(before: Manifest, after: Manifest) -> list[FieldChange]:
    """Return what differs. A Secret's values are withheld."""
    if before == after:
        return []
    changes = list(compare(_comparable(before), _comparable(after)))
    if after["kind"] == "Secret":
        return [
            FieldChange(c.path, c.before and "(secret)", c.after and "(secret)") for c in changes
        ]
    return changes
