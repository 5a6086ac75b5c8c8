"""A base node, as the scheduling model sees it."""

from osdc.config.project import Cluster
from osdc.model import instances, names
from osdc.model.karpenter import allocatable, pools
from osdc.model.kube.quantities import GI
from osdc.model.kube.scheduling import NodeShape
from osdc.model.kube.taints import Taint
from osdc.modules.eks.settings import BaseSettings
from osdc.modules.karpenter.settings import KarpenterSettings

_ROOT_VOLUME = 100 * GI
_MAX_PODS = 110


def base_node(cluster: Cluster) -> NodeShape:
    instance = instances.catalogue()[cluster.settings(BaseSettings).base_node_instance_type]
    memory = cluster.settings(KarpenterSettings).memory_model.real(instance)
    capacity = allocatable.allocatable(instance, memory, _ROOT_VOLUME)._replace(pods=_MAX_PODS)
    labels = {**pools.instance_labels(instance), **names.BASE_NODE_LABELS}
    return NodeShape("base", labels, (Taint(names.BASE_TAINT, "true"),), capacity)
