"""What a changed object does to a running fleet, by Karpenter's and ARC's rules."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from osdc.model import arc
from osdc.model.manifests import Manifest, dig
from osdc.model.selectors import Requirement
from osdc.operations.diff.fields import FieldChange

Effect = Literal["none", "rolls-pods", "restarts-listener", "recreates-scale-set", "replaces-nodes"]

_ROLLING_KINDS = {"Deployment", "DaemonSet", "StatefulSet"}
_RESERVATIONS = "capacityReservationSelectorTerms"


def _identity(scale_set: Manifest) -> tuple[str, ...]:
    spec = scale_set["spec"]
    return (
        spec.get("githubConfigUrl", "").rstrip("/").lower(),
        (spec.get("runnerGroup") or "default").lower(),
        spec.get("runnerScaleSetName") or scale_set["metadata"]["name"],
    )


def recreates_scale_set(before: Manifest, after: Manifest) -> bool:
    """Editing the group or URL in place can leave the old listener behind."""
    if after["kind"] != "AutoscalingRunnerSet":
        return False
    old, new = (
        dig(m, "metadata", "labels", arc.VERSION_LABEL, default="") for m in (before, after)
    )
    return _identity(before) != _identity(after) or not arc.versions_agree(old, new)


def _unordered(value: Any) -> Any:
    """Karpenter's hash ignores the order of lists, and empty values."""
    if isinstance(value, list):
        return sorted(json.dumps(_unordered(item), sort_keys=True) for item in value)
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items() if item not in (None, [], {})}
    return value


def _still_met(old: Sequence[Requirement], new: Requirement) -> bool:
    """Tell whether every node launched under the old requirements meets a new one."""
    possible = [r.values for r in old if (r.key, r.operator) == (new.key, "In")]
    return new in old or any(all(new.met_by({new.key: v}) for v in values) for values in possible)


def _pool_drifts(before: Manifest, after: Manifest) -> bool:
    hashed, requirements = [], []
    for pool in (before, after):
        template = pool["spec"]["template"]
        hashed.append(_unordered({**template, "spec": {**template["spec"], "requirements": None}}))
        requirements.append(
            [Requirement.parse(r) for r in template["spec"].get("requirements", ())]
        )
    return hashed[0] != hashed[1] or not all(
        _still_met(requirements[0], r) for r in requirements[1]
    )


def _class_drifts(before: Manifest, after: Manifest) -> bool:
    old, new = _unordered(before["spec"]), _unordered(after["spec"])
    # One more reservation leaves the nodes of the others alone.
    lost = set(old.pop(_RESERVATIONS, ())) - set(new.pop(_RESERVATIONS, ()))
    return bool(lost) or old != new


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


def of_deletion(kind: str) -> Effect:
    return "replaces-nodes" if kind == "NodePool" else "none"
