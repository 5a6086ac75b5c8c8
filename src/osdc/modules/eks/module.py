"""Declare the `eks` part of the base."""

from collections.abc import Iterator
from pathlib import Path

from osdc.config.project import Cluster, Project
from osdc.model.findings import Finding
from osdc.modules import nitro, objects, pods, provided
from osdc.modules.actions import TofuRoot
from osdc.modules.declaration import Module, RenderContext, Rendered
from osdc.modules.eks.settings import AccessSettings, BaseSettings, CoreDnsSettings

# What each add-on's containers request together, by default.
_ADDON_DAEMONS = {
    "aws-node": ("50m", "0"),
    "kube-proxy": ("100m", "0"),
    "ebs-csi-node": ("30m", "104Mi"),
}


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
        yield provided.daemon_set(name, "kube-system", pods.resources(requests))
    replicas = context.cluster.settings(CoreDnsSettings).replicas
    yield provided.deployment("coredns", "kube-system", replicas, pods.resources(("100m", "70Mi")))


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
