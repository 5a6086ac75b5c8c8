"""Declare and render the `node-init` part of the base."""

from collections.abc import Iterator
from typing import NamedTuple

from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.kube.selectors import Requirement
from osdc.modules import objects, pods
from osdc.modules.declaration import Module, RenderContext, Rendered, StartupTaint
from osdc.modules.harbor import registries
from osdc.modules.node_init import daemons
from osdc.modules.node_init.settings import NodeInitSettings

_PROGRAM = "prepare_host.py"


class _Task(NamedTuple):
    daemon: str
    taint: str
    arguments: str
    max_unavailable: int | str = "25%"
    nodes: tuple[Requirement, ...] = ()

    @property
    def key(self) -> str:
        return names.STARTUP_TAINT_PREFIX + self.taint


def _tasks(cluster: Cluster) -> Iterator[_Task]:
    settings = cluster.settings(NodeInitSettings)
    mirrors = " ".join(f"{r.host}={r.project}" for r in registries.REGISTRIES)
    mirror = f"mirror-registries --harbor={registries.NODE_ADDRESS} --address=$(NODE_IP) {mirrors}"
    yield _Task("registry-mirror-config", "registry-mirror", mirror, "50%")
    yield _Task("node-performance-tuning", "perf-tuning", "tune-performance", 1, pods.WORKERS)
    if settings.algif_mitigation:
        yield _Task("algif-mitigation", "algif-mitigation", "block-modules --name=algif algif_aead")
    if settings.dirtyfrag_mitigation:
        block = "block-modules --name=dirtyfrag --drop-page-cache esp4 esp6 rxrpc"
        yield _Task("dirtyfrag-mitigation", "dirtyfrag-mitigation", block)


def startup_taints(cluster: Cluster) -> list[StartupTaint]:
    return [StartupTaint(task.key, task.nodes) for task in _tasks(cluster)]


def render(context: RenderContext) -> Iterator[Rendered]:
    # For the user's own modules. Ours carry a copy, so that a change rolls their pods.
    yield objects.config_map(
        "node-taint-remover-lib", daemons.NAMESPACE, daemons.programs(daemons.TAINT_REMOVER)
    )
    for task in _tasks(context.cluster):
        yield from daemons.init_daemon(
            task.daemon,
            taint=task.key,
            files=daemons.programs(_PROGRAM),
            arguments=[_PROGRAM, "--root=/host", *task.arguments.split()],
            max_unavailable=task.max_unavailable,
            nodes=task.nodes,
        )


MODULE = Module(
    name="node-init",
    base=True,
    blocks=(NodeInitSettings,),
    render=render,
    startup_taints=startup_taints,
)
