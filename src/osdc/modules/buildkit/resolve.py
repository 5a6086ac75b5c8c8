"""Turn either form of the settings into one description per architecture."""

from dataclasses import dataclass
from typing import NamedTuple

from osdc.config.project import Cluster
from osdc.model import instances
from osdc.model.findings import Origin
from osdc.model.instances import InstanceType
from osdc.model.kube.resources import Resources
from osdc.modules.buildkit.settings import BuildkitSettings
from osdc.modules.nodepools import dedicated

NAMESPACE = "buildkit"
ARCHITECTURES = ("amd64", "arm64")

_OLDER_PODS_PER_NODE = 2


class NodeChoice(NamedTuple):
    instance: InstanceType
    pods: int
    origin: Origin


class Scaling(NamedTuple):
    minimum: int
    maximum: int
    fallback: int


@dataclass(frozen=True)
class Builders:
    arch: str
    choices: tuple[NodeChoice, ...]
    """In order of preference."""
    replicas: int
    scaling: Scaling | None

    @property
    def name(self) -> str:
        return f"buildkitd-{self.arch}"

    @property
    def labels(self) -> dict[str, str]:
        return {"app": "buildkitd", "arch": self.arch}

    @property
    def taint(self) -> str:
        return f"workload/buildkit-{self.arch}"

    @property
    def most(self) -> int:
        return self.scaling.maximum if self.scaling else self.replicas

    @property
    def pod_size(self) -> Resources:
        first = self.choices[0]
        return dedicated.pod_size(first.instance, first.pods)


def _closeness(settings: BuildkitSettings, key: str) -> int:
    """Rank a cluster's own key above one from `defaults`, and that above a built-in value."""
    return 0 if not settings.is_written(key) else 1 if settings.is_inherited(key) else 2


def older_keys(settings: BuildkitSettings, arch: str) -> list[str]:
    """Return the written keys of the older form that concern an architecture."""
    keys = (f"{arch}_instance_type", f"{arch}_pods_per_node", "pods_per_node")
    return [key for key in keys if settings.is_written(key)]


def precedence(settings: BuildkitSettings, arch: str, older_key: str) -> int:
    """Return a positive number if the older key beats the map, and 0 if they stand side by side."""
    return _closeness(settings, older_key) - _closeness(settings, f"{arch}_instance_types")


def _choices(settings: BuildkitSettings, arch: str) -> tuple[NodeChoice, ...]:
    catalogue = instances.catalogue()
    map_key = f"{arch}_instance_types"
    types: dict[str, int] = getattr(settings, map_key)
    winners = [key for key in older_keys(settings, arch) if precedence(settings, arch, key) > 0]
    if not winners:
        return tuple(
            NodeChoice(catalogue[name], pods, settings.origin(map_key, name))
            for name, pods in types.items()
        )
    name = next(iter(types), None)
    if winners[0] == f"{arch}_instance_type":
        name = getattr(settings, winners[0])
    pods = getattr(settings, f"{arch}_pods_per_node") or settings.pods_per_node
    origin = settings.origin(winners[0])
    return (NodeChoice(catalogue[name], pods or _OLDER_PODS_PER_NODE, origin),) if name else ()


def _builders(settings: BuildkitSettings, arch: str) -> Builders:
    replicas = getattr(settings, f"{arch}_replicas")
    bounds = (getattr(settings.autoscaling, f"{arch}_{key}") for key in ("min", "max", "fallback"))
    return Builders(
        arch,
        _choices(settings, arch),
        settings.replicas_per_arch if replicas is None else replicas,
        Scaling(*bounds) if settings.autoscaling.enabled else None,
    )


def builders(cluster: Cluster) -> list[Builders]:
    return [_builders(cluster.settings(BuildkitSettings), arch) for arch in ARCHITECTURES]
