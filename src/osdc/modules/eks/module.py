"""Declare the `eks` part of the base."""

from collections.abc import Iterator

from osdc.modules import pods, provided
from osdc.modules.declaration import Module, RenderContext, Rendered
from osdc.modules.eks.settings import AccessSettings, BaseSettings, CoreDnsSettings

# What each add-on's containers request together, by default.
_ADDON_DAEMONS = {
    "aws-node": ("50m", "0"),
    "kube-proxy": ("100m", "0"),
    "ebs-csi-node": ("30m", "104Mi"),
}


def render(context: RenderContext) -> Iterator[Rendered]:
    for name, requests in _ADDON_DAEMONS.items():
        yield provided.daemon_set(name, "kube-system", pods.resources(requests))
    replicas = context.cluster.settings(CoreDnsSettings).replicas
    yield provided.deployment("coredns", "kube-system", replicas, pods.resources(("100m", "70Mi")))


MODULE = Module(
    name="eks", base=True, blocks=(BaseSettings, AccessSettings, CoreDnsSettings), render=render
)
