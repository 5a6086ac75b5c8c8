"""What is left of an instance for pods, by Karpenter's arithmetic for AL2023."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from osdc.model.instances import InstanceType
from osdc.model.kube.quantities import GI, MI
from osdc.model.kube.resources import Resources

KARPENTER_DEFAULT_OVERHEAD = 0.075
WORST_MEASURED_OVERHEAD = 0.053
DEFAULT_ROOT_VOLUME = 20 * GI

_GRAVITON_RESERVED_MIB = 64
_EVICTION_MEMORY = 100 * MI
_RESERVED_DISK = GI
# (from millicore, to millicore, share reserved)
_CPU_RESERVE = ((0, 1000, 0.06), (1000, 2000, 0.01), (2000, 4000, 0.005), (4000, 2**31, 0.0025))


def estimated_memory(instance: InstanceType, overhead: float) -> int:
    """Return the bytes that Karpenter expects the kernel to report."""
    mib = instance.memory_mib - (_GRAVITON_RESERVED_MIB if instance.arch == "arm64" else 0)
    return (mib - math.ceil(mib * MI * overhead / MI)) * MI


def reserved_cpu(vcpu: int) -> int:
    """Return the millicores that the kubelet keeps."""
    millicores = vcpu * 1000
    return sum(
        int((min(millicores, end) - start) * share)
        for start, end, share in _CPU_RESERVE
        if millicores >= start
    )


def reserved_memory(instance: InstanceType) -> int:
    """Return the bytes that the kubelet keeps, its eviction threshold included."""
    return (255 + 11 * instance.max_pods) * MI + _EVICTION_MEMORY


def allocatable(instance: InstanceType, memory: int, disk: int = DEFAULT_ROOT_VOLUME) -> Resources:
    """Return what pods can ask for on a node with this much memory and disk."""
    return Resources(
        cpu=instance.vcpu * 1000 - reserved_cpu(instance.vcpu),
        memory=memory - reserved_memory(instance),
        disk=disk - _RESERVED_DISK - math.ceil(disk / 10),
        gpu=instance.nvidia_gpus,
        pods=instance.max_pods,
    )


@dataclass(frozen=True)
class MemoryModel:
    """The two figures for a node's memory. A pod must fit both."""

    karpenter_overhead: float = KARPENTER_DEFAULT_OVERHEAD
    measured: Mapping[str, int] = field(default_factory=dict)
    """Bytes of capacity that real nodes reported, by instance type."""

    def estimated(self, instance: InstanceType) -> int:
        return estimated_memory(instance, self.karpenter_overhead)

    def real(self, instance: InstanceType) -> int:
        assumed = math.floor(instance.memory_mib * (1 - WORST_MEASURED_OVERHEAD)) * MI
        return self.measured.get(instance.name, assumed)
