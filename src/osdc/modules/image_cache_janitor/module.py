"""Declare and render the `image-cache-janitor` part of the base."""

from collections.abc import Iterator

from osdc.modules import objects, pods
from osdc.modules.declaration import Module, RenderContext, Rendered
from osdc.modules.image_cache_janitor.settings import JanitorSettings
from osdc.modules.node_init.daemons import after_startup

NAME = "image-cache-janitor"

_SOCKET = "/run/containerd/containerd.sock"
_METRICS_PORT = 9103


def render(context: RenderContext) -> Iterator[Rendered]:
    settings = context.cluster.settings(JanitorSettings)
    variables = {
        "CONTAINERD_SOCKET": _SOCKET,
        "IMAGE_CACHE_LIMIT_GI": settings.limit_gi,
        "IMAGE_CACHE_TARGET_GI": settings.target_gi,
        "CHECK_INTERVAL_SECONDS": settings.interval_seconds,
        "METRICS_PORT": _METRICS_PORT,
    }
    container = pods.agent_container(
        context.facts,
        "janitor",
        ["osdc.agents.image_cache_janitor"],
        env=pods.env(variables),
        ports=pods.ports(metrics=_METRICS_PORT),
        resources=pods.resources(("50m", "64Mi"), ("200m", "256Mi")),
        # Root owns the socket, and the socket is all that it needs.
        securityContext={"runAsUser": 0, "readOnlyRootFilesystem": True},
        volumeMounts=[pods.mount("containerd", _SOCKET)],
    )
    pod = {
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "affinity": pods.node_affinity(pods.WORKERS),
        "tolerations": after_startup(context.cluster),
        "containers": [container],
        "volumes": [pods.host_volume("containerd", _SOCKET, "Socket")],
    }
    yield objects.daemon_set(NAME, "kube-system", pod)


MODULE = Module(name=NAME, base=True, blocks=(JanitorSettings,), render=render)
