"""The pods that are neither jobs nor DaemonSets, and the base node that most of them run on."""

from collections.abc import Iterator
from typing import NamedTuple

from osdc.model.findings import Origin
from osdc.model.kube import manifests, scheduling
from osdc.model.kube.manifests import ObjectKey, dig
from osdc.model.kube.scheduling import NodeShape, PodShape
from osdc.modules.bundle import Bundle
from osdc.modules.eks.base_nodes import base_node

_REPLICATED = ("Deployment", "StatefulSet")
_PASSING = ("Job", "CronJob", "Pod")
_LIVE_LABELS = (
    "topology.kubernetes.io/",
    "topology.k8s.aws/",
    "kubernetes.io/hostname",
    "beta.kubernetes.io/",
    "eks.amazonaws.com/",
    *(
        f"karpenter.k8s.aws/instance-{name}"
        for name in ("hypervisor", "cpu-", "network", "ebs", "encryption", "gpu-memory")
    ),
)


class Workload(NamedTuple):
    key: ObjectKey
    module: str
    origin: Origin
    pod: PodShape
    replicas: int
    """How many pods run all the time."""


def _without_unknowable(pod: PodShape) -> PodShape:
    """Take selectors for zones, hosts and the like as met; only a live node has those labels."""
    selector = tuple(r for r in pod.selector if not r.key.startswith(_LIVE_LABELS))
    affinity = pod.affinity
    if any(
        term.fields or any(r.key.startswith(_LIVE_LABELS) for r in term.expressions)
        for term in affinity or ()
    ):
        affinity = None
    return pod._replace(selector=selector, affinity=affinity)


def workloads_of(bundle: Bundle) -> Iterator[Workload]:
    for module in bundle.modules:
        for manifest in (*module.objects, *module.provided):
            kind = manifest["kind"]
            if kind in _REPLICATED or kind in _PASSING:
                key = ObjectKey.of(manifest)
                pod = PodShape.parse(dig(manifests.pod_template(manifest), "spec"))
                replicas = int(dig(manifest, "spec", "replicas", default=1)) * (kind in _REPLICATED)
                origin = module.origins[key]
                yield Workload(key, module.name, origin, _without_unknowable(pod), replicas)


def free_base_node(bundle: Bundle) -> NodeShape:
    """Return a base node with the free capacity that its DaemonSets leave."""
    node = base_node(bundle.cluster)
    overhead = scheduling.daemon_overhead(bundle.daemons.values(), node)
    return node._replace(allocatable=node.allocatable.minus(overhead))
