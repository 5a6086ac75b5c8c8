"""Declare the `eks` part of the base."""

from collections.abc import Iterator
from pathlib import Path

from osdc.config.project import Cluster, Project
from osdc.model import instances, names
from osdc.model.findings import Finding
from osdc.model.karpenter import allocatable, pools
from osdc.model.kube.quantities import GI
from osdc.model.kube.scheduling import NodeShape
from osdc.model.kube.taints import Taint
from osdc.modules import nitro, objects, pods
from osdc.modules.actions import TofuRoot
from osdc.modules.declaration import Module, Provided, RenderContext, Rendered
from osdc.modules.eks.settings import AccessSettings, BaseSettings, CoreDnsSettings
from osdc.modules.karpenter.settings import KarpenterSettings

_ROOT_VOLUME = 100 * GI
_MAX_PODS = 110
# What each add-on's containers request together, by default.
_ADDON_DAEMONS = {
    "aws-node": ("50m", "0"),
    "kube-proxy": ("100m", "0"),
    "ebs-csi-node": ("30m", "104Mi"),
}


def base_node(cluster: Cluster) -> NodeShape:
    """Return a base node, as the scheduling model sees it."""
    instance = instances.catalogue()[cluster.settings(BaseSettings).base_node_instance_type]
    memory = cluster.settings(KarpenterSettings).memory_model.real(instance)
    capacity = allocatable.allocatable(instance, memory, _ROOT_VOLUME)._replace(pods=_MAX_PODS)
    labels = {**pools.instance_labels(instance), **names.BASE_NODE_LABELS}
    return NodeShape("base", labels, (Taint(names.BASE_TAINT, "true"),), capacity)


def base_root(cluster: Cluster) -> TofuRoot:
    access = cluster.settings(AccessSettings)
    variables = {
        "cluster_name": cluster.name,
        "aws_region": cluster.region,
        # Each key of `base` is a variable of the same name.
        **dict(cluster.settings(BaseSettings)),
        "coredns_replicas": cluster.settings(CoreDnsSettings).replicas,
        "authentication_mode": access.authentication_mode,
        "cluster_admin_role_names": ",".join(access.cluster_admin_role_names),
    }
    source = Path(__file__).with_name("terraform")
    return TofuRoot(name="base", source=source, variables=objects.present(variables))


def render(context: RenderContext) -> Iterator[Rendered]:
    yield base_root(context.cluster)
    for name, requests in _ADDON_DAEMONS.items():
        yield Provided.daemon_set(name, "kube-system", pods.resources(requests))
    replicas = context.cluster.settings(CoreDnsSettings).replicas
    yield Provided.deployment("coredns", "kube-system", replicas, pods.resources(("100m", "70Mi")))


def validate(_project: Project, cluster: Cluster, _name: str) -> Iterator[Finding]:
    base = cluster.settings(BaseSettings)
    return nitro.required_of(base.base_node_instance_type, base.origin("base_node_instance_type"))


MODULE = Module(
    name="eks",
    base=True,
    blocks=(BaseSettings, AccessSettings, CoreDnsSettings),
    render=render,
    validate=validate,
)
