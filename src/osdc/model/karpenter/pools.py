"""A NodePool with its EC2NodeClass, read from manifests, and the nodes that it launches."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from osdc.model import instances, names
from osdc.model.instances import InstanceType
from osdc.model.karpenter import allocatable
from osdc.model.karpenter.allocatable import MemoryModel
from osdc.model.kube import quantities, scheduling, selectors, times
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import Mismatch, NodeShape, PodShape, Shortage
from osdc.model.kube.selectors import Requirement
from osdc.model.kube.taints import Taint

_TOPOLOGY_POLICY = re.compile(r"topologyManagerPolicy: *\"?([\w-]+)")
_SERIES = re.compile(r"([a-z]+)(?:-\d+tb)?(\d+)")
_KARPENTER_DEFAULT_BUDGET = "10%"


def budget_allows(budget: str, nodes: int) -> int:
    """Return how many of a pool's nodes may go at once. Percentages round up."""
    return math.ceil(nodes * int(budget[:-1]) / 100) if budget.endswith("%") else int(budget)


def instance_labels(instance: InstanceType) -> dict[str, str]:
    """Return the labels that the kubelet and Karpenter give a node of this type."""
    labels = {
        names.ARCH: instance.arch,
        names.OS: "linux",
        names.KUBERNETES_INSTANCE_TYPE: instance.name,
        "karpenter.k8s.aws/instance-family": instance.family,
        "karpenter.k8s.aws/instance-size": instance.size,
        "karpenter.k8s.aws/instance-cpu": str(instance.vcpu),
        "karpenter.k8s.aws/instance-memory": str(instance.memory_mib),
    }
    if series := _SERIES.match(instance.name):
        labels["karpenter.k8s.aws/instance-category"] = series[1]
        labels["karpenter.k8s.aws/instance-generation"] = series[2]
    if instance.nvme_gb:
        labels["karpenter.k8s.aws/instance-local-nvme"] = str(instance.nvme_gb)
    if instance.gpus:
        labels[names.GPU_COUNT] = str(instance.gpus)
        labels["karpenter.k8s.aws/instance-gpu-name"] = instance.gpu_name
        labels["karpenter.k8s.aws/instance-gpu-manufacturer"] = instance.gpu_vendor
    return labels


@dataclass(frozen=True)
class Pool:
    name: str
    weight: int
    instance_types: tuple[InstanceType, ...]
    """Empty if the pool's requirements contradict each other, as then nothing launches."""
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    limits: Mapping[str, str]
    consolidation_policy: str
    consolidate_after: float
    budgets: tuple[str, ...]
    root_volume: int
    uses_instance_store: bool
    topology_policy: str

    @classmethod
    def parse(cls, node_pool: Manifest, node_class: Manifest) -> "Pool":
        name = node_pool["metadata"]["name"]
        spec = node_pool["spec"]
        template = spec["template"]["spec"]
        requirements = tuple(map(Requirement.parse, template.get("requirements", ())))
        labels = {
            names.CAPACITY_TYPE: "on-demand",
            **{r.key: r.values[0] for r in requirements if r.operator == "In" and r.values},
            **dig(spec, "template", "metadata", "labels", default={}),
            names.NODE_POOL: name,
        }
        budgets = dig(spec, "disruption", "budgets") or [{"nodes": _KARPENTER_DEFAULT_BUDGET}]
        volumes = dig(node_class, "spec", "blockDeviceMappings") or [{}]
        root_volume = dig(volumes[0], "ebs", "volumeSize", default=allocatable.DEFAULT_ROOT_VOLUME)
        topology = _TOPOLOGY_POLICY.search(dig(node_class, "spec", "userData", default=""))
        return cls(
            name=name,
            weight=spec.get("weight", 0),
            instance_types=_allowed_types(requirements, labels),
            labels=labels,
            taints=tuple(map(Taint.parse, template.get("taints", ()))),
            startup_taints=tuple(map(Taint.parse, template.get("startupTaints", ()))),
            limits=spec.get("limits", {}),
            consolidation_policy=dig(
                spec, "disruption", "consolidationPolicy", default="WhenEmptyOrUnderutilized"
            ),
            consolidate_after=times.parse_duration(
                dig(spec, "disruption", "consolidateAfter", default="0s")
            ),
            budgets=tuple(budget["nodes"] for budget in budgets),
            root_volume=quantities.units(root_volume),
            uses_instance_store=dig(node_class, "spec", "instanceStorePolicy") == "RAID0",
            topology_policy=topology[1] if topology else "none",
        )

    @property
    def fleet(self) -> str:
        return self.labels.get(names.FLEET, self.name)

    def disruptions_allowed(self, nodes: int) -> int:
        """Return the smallest budget, taking each as always active and for every reason."""
        return min(budget_allows(budget, nodes) for budget in self.budgets)

    def disk(self, instance: InstanceType) -> int:
        if self.uses_instance_store and instance.nvme_gb:
            return instance.nvme_gb * 10**9
        return self.root_volume

    def node(self, instance: InstanceType, memory: int) -> NodeShape:
        """Return a new node with `memory` bytes of capacity, once its startup taints are gone."""
        room = allocatable.allocatable(instance, memory, self.disk(instance))
        return NodeShape(self.name, {**self.labels, **instance_labels(instance)}, self.taints, room)


def _allowed_types(
    requirements: Sequence[Requirement], labels: Mapping[str, str]
) -> tuple[InstanceType, ...]:
    catalogue = instances.catalogue()
    candidates: Iterable[str] = catalogue
    for requirement in requirements:
        if requirement[:2] == (names.KUBERNETES_INSTANCE_TYPE, "In"):
            candidates = requirement.values
    return tuple(
        instance
        for instance in map(catalogue.get, candidates)
        if instance
        and not selectors.first_unmet(requirements, {**labels, **instance_labels(instance)})
    )


def parse_pools(objects: Iterable[Manifest]) -> list[Pool]:
    """Return the pools among these objects, heaviest first, as Karpenter tries them.

    A NodePool whose EC2NodeClass is missing launches nothing and is left out.
    """
    everything = list(objects)
    classes = {o["metadata"]["name"]: o for o in everything if o["kind"] == "EC2NodeClass"}
    pools = [
        Pool.parse(o, node_class)
        for o in everything
        if o["kind"] == "NodePool"
        and (node_class := classes.get(dig(o, "spec", "template", "spec", "nodeClassRef", "name")))
    ]
    return sorted(pools, key=lambda pool: (-pool.weight, pool.name))


class Offering(NamedTuple):
    """One instance type of one pool, and the room that its DaemonSets leave."""

    pool: Pool
    instance: InstanceType
    node: NodeShape
    """The real node."""
    estimate: Resources
    """Allocatable as Karpenter expects it before any such node has run."""
    overhead: Resources

    @property
    def free(self) -> Resources:
        """Return what other pods can have by both figures."""
        return self.node.allocatable.at_most(self.estimate).minus(self.overhead)

    def why_not(self, pod: PodShape) -> Mismatch | Shortage | None:
        barred = scheduling.mismatch(pod, self.node)
        return barred or next(iter(scheduling.shortages(pod.requests, self.free)), None)


def offerings(
    pools: Iterable[Pool], daemons: Sequence[PodShape], memory: MemoryModel
) -> list[Offering]:
    """Return every node that the pools can launch, in their order."""
    found = []
    daemons = scheduling.joined(daemons)
    for pool in pools:
        for instance in pool.instance_types:
            node = pool.node(instance, memory.real(instance))
            estimate = allocatable.allocatable(
                instance, memory.estimated(instance), pool.disk(instance)
            )
            overhead = scheduling.daemon_overhead(daemons, node)
            found.append(Offering(pool, instance, node, estimate, overhead))
    return found
