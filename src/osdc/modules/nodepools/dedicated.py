"""Nodes that a service keeps to itself and shares equally among its pods."""

from osdc.model.instances import InstanceType
from osdc.model.karpenter import allocatable
from osdc.model.kube.quantities import GI, MI
from osdc.model.kube.resources import Resources

# Fixed figures, so that enabling a module or tuning Karpenter resizes no pod.
_DAEMONS = Resources(cpu=300, memory=440 * MI)
_USED_PERCENT = 90
_HEADROOM_FACTOR = 2


def capacity(instance: InstanceType) -> Resources:
    """Return the CPU and memory that the service's pods may have together."""
    memory = allocatable.estimated_memory(instance, allocatable.KARPENTER_DEFAULT_OVERHEAD)
    free = allocatable.allocatable(instance, memory).minus(_DAEMONS)
    return Resources(cpu=free.cpu * _USED_PERCENT // 100, memory=free.memory * _USED_PERCENT // 100)


def pod_size(instance: InstanceType, pods_per_node: int) -> Resources:
    """Return one share, in whole GiB and whole cores, which the kubelet can pin."""
    total = capacity(instance)
    return Resources(
        cpu=max(0, total.cpu // pods_per_node // 1000 * 1000),
        memory=max(0, total.memory // pods_per_node // GI * GI),
    )


def pool_limits(instance: InstanceType, nodes: int) -> dict[str, str]:
    """Return limits that leave the free capacity to replace each of `nodes`."""
    most = _HEADROOM_FACTOR * nodes
    memory_gib = -(-most * instance.memory_mib // 1024)
    return {"cpu": str(most * instance.vcpu), "memory": f"{memory_gib}Gi"}
