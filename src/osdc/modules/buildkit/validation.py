"""Faults in the block `buildkit` that involve more than one key."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.model import wording
from osdc.model.findings import Finding
from osdc.model.kube import quantities
from osdc.modules.buildkit import daemons, resolve
from osdc.modules.buildkit.resolve import Builders, NodeChoice
from osdc.modules.buildkit.settings import BuildkitSettings
from osdc.modules.nodepools import dedicated


def _scaling(settings: BuildkitSettings, builders: Builders) -> Iterator[Finding]:
    if not builders.scaling:
        return
    minimum, maximum, fallback = builders.scaling
    most = f"{builders.arch}_max"
    for key, value in ((f"{builders.arch}_min", minimum), (f"{builders.arch}_fallback", fallback)):
        if value > maximum:
            written = key if settings.is_written("autoscaling", key) else most
            yield Finding(
                "buildkit-scaling",
                "error" if key.endswith("_min") else "warning",
                f"buildkit.autoscaling.{key} is {value}, above {most} ({maximum})",
                f"lower {key} to {maximum}, or raise {most}",
                settings.origin("autoscaling", written),
                subject=key,
            )


def _ignored_keys(settings: BuildkitSettings, arch: str) -> Iterator[Finding]:
    for key in resolve.older_keys(settings, arch):
        if key.startswith(arch) and resolve.precedence(settings, arch, key) == 0:
            message = f"buildkit.{key} has no effect beside {arch}_instance_types"
            fix = f"remove {key}"
            yield Finding(
                "buildkit-ignored-key", "warning", message, fix, settings.origin(key), subject=key
            )


def _node_fault(builders: Builders, choice: NodeChoice) -> tuple[str, str] | None:
    """Return what rules an instance type out, and the fix."""
    instance, size = choice.instance, builders.pod_size
    if instance.arch != builders.arch:
        cause = f"is {instance.arch}, but is listed for {builders.arch} builders"
        return cause, f"name an {builders.arch} type with NVMe disks"
    if not instance.nvme_gb:
        example = "m6id.24xlarge" if builders.arch == "amd64" else "m7gd.16xlarge"
        return "has no NVMe disks for the build cache", f"name a type with them, such as {example}"
    if not (size.cpu and size.memory):
        cause = f"leaves each of {choice.pods} builders less than 1 core or 1Gi"
        fix = "lower the builders per node, or name a larger type"
        return (cause, fix) if choice is builders.choices[0] else None
    fitting = size.copies_in(dedicated.capacity(instance))
    if fitting < choice.pods:
        cause = (
            f"holds {wording.count(fitting, 'builder')} of {size.cpu // 1000} cores and "
            f"{quantities.readable_bytes(size.memory)}, not {choice.pods}"
        )
        lower = f"lower its count to {fitting}" if fitting else "name a larger type"
        return cause, f"{lower}, or list it first so that it sizes the pods"
    return None


def _nodes(settings: BuildkitSettings, builders: Builders) -> Iterator[Finding]:
    if not 0 < len(builders.choices) <= len(daemons.WEIGHTS):
        key = f"{builders.arch}_instance_types"
        message = f"buildkit.{key} has {wording.count(len(builders.choices), 'entry', 'entries')}"
        fix = f"list from 1 to {len(daemons.WEIGHTS)} instance types"
        yield Finding("buildkit-nodes", "error", message, fix, settings.origin(key), subject=key)
    for choice in builders.choices:
        if fault := _node_fault(builders, choice):
            name = choice.instance.name
            message = f"BuildKit's {name} {fault[0]}"
            yield Finding("buildkit-nodes", "error", message, fault[1], choice.origin, subject=name)


def validate(_project: Project, cluster: Cluster, _name: str) -> Iterator[Finding]:
    settings = cluster.settings(BuildkitSettings)
    for builders in resolve.builders(cluster):
        yield from _scaling(settings, builders)
        yield from _ignored_keys(settings, builders.arch)
        yield from _nodes(settings, builders)
