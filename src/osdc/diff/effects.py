"""What a changed object does to a running fleet, by Karpenter's and ARC's rules."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from osdc.diff.fields import FieldChange
from osdc.model import instances, names
from osdc.model.arc import chart
from osdc.model.karpenter import pools
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, ObjectKey, dig
from osdc.model.kube.selectors import Requirement

Effect = Literal["none", "rolls-pods", "restarts-listener", "recreates-scale-set", "replaces-nodes"]

_ROLLING_KINDS = {"Deployment", "DaemonSet", "StatefulSet"}
_DEFAULT_LIFETIME = "720h"
# A node uses one of each, so one more leaves the nodes of the others alone.
_CHOICES = ("capacityReservationSelectorTerms", "subnetSelectorTerms")
_BASE_EFFECTS = (
    (("cluster_name", "aws_region", "vpc_cidr"), "replaces the whole cluster"),
    (("eks_version",), "upgrades Kubernetes and replaces the base nodes"),
    (("base_node_instance_type", "base_node_ami_version"), "replaces the base nodes"),
)


def _identity(scale_set: Manifest) -> tuple[str, ...]:
    spec = scale_set["spec"]
    return (
        spec.get("githubConfigUrl", "").rstrip("/"),
        spec.get("runnerGroup") or "default",
        spec.get("runnerScaleSetName") or scale_set["metadata"]["name"],
    )


def recreates_scale_set(before: Manifest, after: Manifest) -> bool:
    """The listener's name hashes the group and URL, so an edit in place leaves it behind."""
    if after["kind"] != "AutoscalingRunnerSet":
        return False
    old, new = (
        dig(m, "metadata", "labels", chart.VERSION_LABEL, default="") for m in (before, after)
    )
    return _identity(before) != _identity(after) or not chart.versions_agree(old, new)


def _unordered(value: Any) -> Any:
    """Karpenter's hash ignores the order of lists, and empty values."""
    if isinstance(value, list):
        return sorted(json.dumps(_unordered(item), sort_keys=True) for item in value)
    if isinstance(value, dict):
        items = {key: _unordered(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if item not in (None, [], {})}
    return value


def _still_met(old: Sequence[Requirement], new: Requirement) -> bool:
    """Tell whether every node launched under the old requirements meets a new one."""
    for known in (requirement for requirement in old if requirement.operator == "In"):
        nodes = [{known.key: value} for value in known.values]
        if known.key == names.KUBERNETES_INSTANCE_TYPE:
            types = map(instances.catalogue().get, known.values)
            nodes = [
                pools.instance_labels(t) if t else n for t, n in zip(types, nodes, strict=True)
            ]
        if all(new.key in labels and new.met_by(labels) for labels in nodes):
            return True
    return new in old


def _hashed(template: Manifest) -> Any:
    """Return a pool's template as Karpenter compares it: with defaults, and times as lengths."""
    spec = {"expireAfter": _DEFAULT_LIFETIME, **template["spec"], "requirements": None}
    for key in ("expireAfter", "terminationGracePeriod"):
        with suppress(ValueError):
            spec[key] = times.parse_duration(str(spec.get(key)))
    return _unordered({**template, "spec": spec})


def _pool_drifts(before: Manifest, after: Manifest) -> bool:
    templates = [pool["spec"]["template"] for pool in (before, after)]
    old, new = (
        [Requirement.parse(r) for r in t["spec"].get("requirements", ())] for t in templates
    )
    return _hashed(templates[0]) != _hashed(templates[1]) or not all(
        _still_met(old, r) for r in new
    )


def _class_drifts(before: Manifest, after: Manifest) -> bool:
    old, new = _unordered(before["spec"]), _unordered(after["spec"])
    lost = [set(old.pop(key, ())) - set(new.pop(key, ())) for key in _CHOICES]
    return any(lost) or old != new


def of_update(before: Manifest, after: Manifest, fields: Sequence[FieldChange]) -> Effect:
    kind = after["kind"]
    if (kind == "NodePool" and _pool_drifts(before, after)) or (
        kind == "EC2NodeClass" and _class_drifts(before, after)
    ):
        return "replaces-nodes"
    if recreates_scale_set(before, after):
        return "recreates-scale-set"
    if kind == "AutoscalingRunnerSet" and any(field.path.startswith("spec.") for field in fields):
        return "restarts-listener"
    if kind in _ROLLING_KINDS and any(
        f.path.startswith(("spec.template", "spec.selector")) for f in fields
    ):
        return "rolls-pods"
    return "none"


def of_base_variables(key: ObjectKey, fields: Sequence[FieldChange]) -> str:
    """Return the worst that OpenTofu will do about these changes, if we know."""
    changed = {field.path.removeprefix("variables.") for field in fields}
    worst = (phrase for keys, phrase in _BASE_EFFECTS if changed.intersection(keys))
    return next(worst, "") if (key.kind, key.name) == ("TofuRoot", "base") else ""


def of_deletion(kind: str) -> Effect:
    return "replaces-nodes" if kind == "NodePool" else "none"
