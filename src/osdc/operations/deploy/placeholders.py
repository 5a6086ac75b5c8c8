"""Keep values that nobody has supplied out of the cluster."""

import re

import msgspec

from osdc.model.manifests import Manifest
from osdc.modules.facts import PLACEHOLDER

_PLACEHOLDER = re.compile(PLACEHOLDER + r"([a-z0-9-]+)")


def unknown_facts(content: object) -> list[str]:
    return sorted(set(_PLACEHOLDER.findall(msgspec.json.encode(content).decode())))


def without_unknown_annotations(manifest: Manifest) -> Manifest:
    """Let a ServiceAccount go without its IAM role: its pods need it, with or without one."""
    annotations = manifest["metadata"].get("annotations") or {}
    known = {key: value for key, value in annotations.items() if PLACEHOLDER not in str(value)}
    if len(known) == len(annotations):
        return manifest
    return {**manifest, "metadata": {**manifest["metadata"], "annotations": known}}
