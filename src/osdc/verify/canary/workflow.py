"""Builders for the workflows that the canary tests push."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from osdc.config.project import Cluster, Project
from osdc.model import instances, yaml_text
from osdc.model.errors import OsdcError
from osdc.model.kube import quantities
from osdc.modules.arc.canary_settings import CanarySettings
from osdc.modules.arc_runners import resolve
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.modules.declaration import asset

Job = dict[str, Any]

_CPU_FLAGS = {"amx": "amx_tile", "avx512": "avx512f", "avx2": "avx2"}


class Workflows(NamedTuple):
    files: Mapping[str, str]
    jobs: int | None = None
    """How many jobs must succeed, if that is known."""


def open_scale_sets(project: Project, cluster: Cluster) -> list[ScaleSet]:
    """Return the scale sets that take jobs, the smallest runner first."""
    found = [s for s in resolve.scale_sets(project, cluster) if s.max_runners != 0]
    if not found:
        raise OsdcError(
            f"no scale set of {cluster.id} takes jobs: none is defined, or all are capped at 0"
        )
    return sorted(found, key=lambda s: (s.runner.gpu, s.runner.vcpu, s.label))


def promised_isa(scale_set: ScaleSet) -> str:
    return next((isa for isa in _CPU_FLAGS if isa in scale_set.runner.name), "")


def runs_on(group: str, labels: object) -> object:
    """Clusters share labels, so only the group sends a job to this one."""
    return labels if group == resolve.DEFAULT_GROUP else {"group": group, "labels": labels}


def script(name: str, **variables: object) -> Job:
    """Build a step that runs an asset. Values travel as variables, never as script text."""
    env = {"env": {key: str(value) for key, value in variables.items()}} if variables else {}
    return {"name": name, **env, "shell": "sh", "run": asset(__file__, f"{name}.sh")}


def hardware_step(scale_set: ScaleSet) -> Job:
    runner = scale_set.runner
    return script(
        "hardware",
        MACHINE=instances.MACHINES[scale_set.runner.instance.arch],
        CPUS=runner.vcpu,
        MEMORY=quantities.units(runner.memory),
        GPUS=runner.gpu,
        CPU_FLAG=_CPU_FLAGS.get(promised_isa(scale_set), ""),
    )


def job(cluster: Cluster, scale_set: ScaleSet, *steps: Job, copies: int = 1, **more: Any) -> Job:
    matrix = {"strategy": {"fail-fast": False, "matrix": {"copy": list(range(1, copies + 1))}}}
    return {
        "runs-on": runs_on(scale_set.group, scale_set.label),
        "container": {"image": cluster.settings(CanarySettings).job_image},
        "timeout-minutes": 45,
        **(matrix if copies > 1 else {}),
        **more,
        "steps": list(steps),
    }


def workflow(name: str, jobs: Mapping[str, Job]) -> Workflows:
    document = {
        "name": name,
        "on": "pull_request",
        "permissions": {"contents": "read"},
        "jobs": dict(jobs),
    }
    count = sum(
        len(j["strategy"]["matrix"]["copy"]) if "strategy" in j else 1 for j in jobs.values()
    )
    return Workflows({f"{name}.yml": yaml_text.dump(document)}, count)
