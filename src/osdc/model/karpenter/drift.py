"""Drift: which changes to a NodePool or an EC2NodeClass make Karpenter replace a node.

We cannot see what a selector term selects in AWS, so a changed term counts as another choice.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from osdc.model import instances, names
from osdc.model.karpenter import pools
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.selectors import Requirement

_DEFAULT_LIFETIME = "720h"
_POOL_HASH = "karpenter.sh/nodepool-hash"
_CLASS_HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
# A node uses one of each, so one more leaves the nodes of the others alone.
_CHOICES = ("capacityReservationSelectorTerms", "subnetSelectorTerms")


def _unordered(value: Any) -> Any:
    """Karpenter's hash ignores the order of lists, and empty values."""
    if isinstance(value, list):
        return sorted(json.dumps(_unordered(item), sort_keys=True) for item in value)
    if isinstance(value, dict):
        items = {key: _unordered(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if item not in (None, [], {})}
    return value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_unordered(value), sort_keys=True).encode()).hexdigest()[:16]


class Revision(NamedTuple):
    """What one version of a NodePool or an EC2NodeClass asks of its nodes."""

    hashes: dict[str, str]
    """Annotations for a new NodeClaim. Each lists digests, all of which must stay."""
    requirements: Sequence[Requirement] = ()

    @classmethod
    def of(cls, found: Manifest) -> "Revision":
        spec = found["spec"]
        return _of_pool(spec["template"]) if found["kind"] == "NodePool" else _of_class(spec)

    def drifts(self, hashes: Mapping[str, str], meets: Callable[[Requirement], bool]) -> bool:
        """Judge a node by the hashes that it was launched with and the requirements it meets."""
        kept = (set(hashes.get(k, "").split()) <= set(v.split()) for k, v in self.hashes.items())
        return not (all(kept) and all(map(meets, self.requirements)))


def _of_pool(template: Manifest) -> Revision:
    spec = {"expireAfter": _DEFAULT_LIFETIME, **template["spec"]}
    requirements = tuple(map(Requirement.parse, spec.pop("requirements", ())))
    for key in ("expireAfter", "terminationGracePeriod"):
        with suppress(ValueError):
            spec[key] = times.parse_duration(str(spec.get(key)))
    return Revision({_POOL_HASH: _digest({**template, "spec": spec})}, requirements)


def _of_class(spec: Manifest) -> Revision:
    fixed = {**spec, "ipPrefixCount": None, "amiFamily": pools.ami_family(spec)}
    choices = [_digest({key: term}) for key in _CHOICES for term in fixed.pop(key, None) or ()]
    return Revision({_CLASS_HASH: " ".join([_digest(fixed), *choices])})


def _met_by_all(old: Sequence[Requirement], new: Requirement) -> bool:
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


def follows(before: Manifest, after: Manifest) -> bool:
    """Tell whether an edit may drift a node that was launched before it."""
    old = Revision.of(before)
    return Revision.of(after).drifts(old.hashes, partial(_met_by_all, old.requirements))
