"""Declare the `node-init` part of the base."""

from collections.abc import Iterator

from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.selectors import Requirement
from osdc.modules.declaration import Module, RenderContext, Rendered, StartupTaint
from osdc.modules.node_init import daemons

_WORKERS = (
    Requirement(names.WORKLOAD_TYPE, "In", (names.RUNNER_WORKLOAD, names.BUILDKIT_WORKLOAD)),
)
_DAEMONS = (
    ("registry-mirror-config", "registry-mirror", (), "50%"),
    ("node-performance-tuning", "perf-tuning", _WORKERS, 1),
    ("algif-mitigation", "algif-mitigation", (), "25%"),
    ("dirtyfrag-mitigation", "dirtyfrag-mitigation", (), "25%"),
)


def startup_taints(_cluster: Cluster) -> list[StartupTaint]:
    return [
        StartupTaint(names.STARTUP_TAINT_PREFIX + taint, nodes) for _, taint, nodes, _ in _DAEMONS
    ]


def render(_context: RenderContext) -> Iterator[Rendered]:
    for name, taint, nodes, max_unavailable in _DAEMONS:
        yield from daemons.init_daemon(
            name,
            taint=names.STARTUP_TAINT_PREFIX + taint,
            files={},
            arguments=[f"{taint.replace('-', '_')}.py"],
            max_unavailable=max_unavailable,
            nodes=nodes,
        )


MODULE = Module(name="node-init", base=True, render=render, startup_taints=startup_taints)
