"""A NodeClaim with its Node and pods, and the objects that a launch creates."""

import json
from dataclasses import dataclass
from typing import Any

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.karpenter import pools
from osdc.model.karpenter.pools import Offering
from osdc.model.kube import selectors
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.resources import Resources
from osdc.model.kube.taints import Taint
from osdc.modules import objects
from osdc.sandbox.stand_ins import reading

FINALIZER = "karpenter.sh/termination"
INITIALIZED = "karpenter.sh/initialized"
UNREGISTERED = Taint("karpenter.sh/unregistered", effect="NoExecute")

_REGISTERED = "karpenter.sh/registered"
_DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"
_NAME = "karpenter"
_POOL_HASH = "karpenter.sh/nodepool-hash"
_CLASS_HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
_ZONE = {"topology.kubernetes.io/zone": "sandbox-a"}
_LONGEST_PREFIX = 48


@dataclass
class Machine:
    claim: Manifest
    node: Manifest | None
    pods: list[Manifest]

    @property
    def pool(self) -> str:
        return reading.labels(self.claim).get(names.NODE_POOL, "")

    @property
    def leaving(self) -> bool:
        return reading.deleting(self.claim) or bool(self.node and reading.deleting(self.node))

    @property
    def registered(self) -> bool:
        return bool(self.node and _REGISTERED in reading.labels(self.node))

    @property
    def initialized(self) -> bool:
        return bool(self.node and INITIALIZED in reading.labels(self.node))

    @property
    def workload(self) -> list[Manifest]:
        return [pod for pod in self.pods if not reading.is_daemon(pod) and not reading.ended(pod)]

    @property
    def startup_taints(self) -> list[str]:
        """Return the keys of those that the node still has."""
        declared = {t["key"] for t in dig(self.claim, "spec", "startupTaints", default=())}
        taints = dig(self.node, "spec", "taints", default=())
        return [taint["key"] for taint in taints if taint["key"] in declared]


def node_name(claim: Manifest) -> str:
    return f"sandbox-{reading.name(claim)}"


def protected(found: Manifest) -> bool:
    return reading.annotations(found).get(names.DO_NOT_DISRUPT, "false") != "false"


def _unordered(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(json.dumps(_unordered(item), sort_keys=True) for item in value)
    return {k: _unordered(v) for k, v in value.items()} if isinstance(value, dict) else value


def hashes(node_pool: Manifest, node_class: Manifest) -> dict[str, str]:
    """Digest the fields whose change makes every node of the pool drift."""
    template = node_pool["spec"]["template"]
    fixed = {**template, "spec": {**template["spec"], "requirements": None}}
    return {
        _POOL_HASH: objects.checksum(_unordered(fixed)),
        _CLASS_HASH: objects.checksum(_unordered(node_class["spec"])),
    }


def drifted(claim: Manifest, node_pool: Manifest, current: dict[str, str]) -> bool:
    required = node_pool["spec"]["template"]["spec"].get("requirements", ())
    unmet = selectors.first_unmet(map(selectors.Requirement.parse, required), reading.labels(claim))
    return bool(unmet) or not current.items() <= reading.annotations(claim).items()


def capacity(offer: Offering, memory: int) -> Resources:
    instance = offer.instance
    disk = offer.pool.disk(instance)
    return Resources(instance.vcpu * 1000, memory, disk, instance.nvidia_gpus, instance.max_pods)


def new_claim(offer: Offering, node_pool: Manifest, digests: dict[str, str]) -> Manifest:
    template = node_pool["spec"]["template"]
    metadata = {
        "generateName": f"{offer.pool.name[:_LONGEST_PREFIX].rstrip('.')}-",
        "labels": {**offer.pool.labels, **pools.instance_labels(offer.instance), **_ZONE},
        "annotations": {**reading.annotations(template), **digests},
        "finalizers": [FINALIZER],
    }
    return reading.made_by(
        _NAME, kinds.NODE_CLAIM, metadata, parent=node_pool, spec=template["spec"]
    )


def _taints(claim: Manifest) -> list[Manifest]:
    return [*claim["spec"].get("taints", ()), *claim["spec"].get("startupTaints", ())]


def new_node(claim: Manifest, node_class: Manifest | None) -> Manifest:
    """Build the Node as its kubelet creates it, before Karpenter has seen it."""
    name, status = node_name(claim), claim["status"]
    labels = reading.labels(claim) | {"kubernetes.io/hostname": name}
    if dig(node_class, "spec", "amiFamily") != "Custom":
        labels[_DO_NOT_SYNC_TAINTS] = "true"
    taints = [*_taints(claim), UNREGISTERED.to_manifest()]
    return reading.made_by(
        _NAME,
        kinds.NODE,
        {"name": name, "labels": labels},
        spec={"providerID": status["providerID"], "taints": taints},
        status={
            "capacity": status["capacity"],
            "allocatable": status["allocatable"],
            "conditions": reading.conditions({}, {"Ready": True}, reason="KubeletReady"),
            "nodeInfo": {"kubeletVersion": "stand-in", "osImage": "osdc sandbox"},
        },
    )


def registration(claim: Manifest, node: Manifest) -> Manifest:
    """Build the patch that registers a node. It may put back startup taints that have gone."""
    taints = [t for t in dig(node, "spec", "taints", default=()) if t["key"] != UNREGISTERED.key]
    if reading.labels(node).get(_DO_NOT_SYNC_TAINTS) != "true":
        present = {(taint["key"], taint["effect"]) for taint in taints}
        taints += [t for t in _taints(claim) if (t["key"], t["effect"]) not in present]
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],
        "labels": reading.labels(claim) | {_REGISTERED: "true"},
        "annotations": reading.annotations(claim),
        "finalizers": [*node["metadata"].get("finalizers", ()), FINALIZER],
    }
    return reading.made_by(_NAME, kinds.NODE, metadata, parent=claim, spec={"taints": taints})
