"""Canary jobs: pip installs from the cache."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.modules.arc.settings import CanarySettings
from osdc.modules.canary import Job, JobStep, script
from osdc.modules.pypi_cache.settings import PypiCacheSettings


def pip_install(index: str, **variables: str) -> JobStep:
    return script(__file__, "pip-install", INDEX=index, **variables)


def jobs(_project: Project, cluster: Cluster) -> Iterator[Job]:
    yield Job("pypi-cache-defaults", [pip_install("pypi-cache-cpu")])
    if action := cluster.settings(CanarySettings).pypi_setup_action:
        settings = cluster.settings(PypiCacheSettings)
        for slug, cuda in zip(settings.slugs, ["", *settings.cuda_versions[:1]], strict=False):
            set_up = {"uses": action, "with": {"cuda-version": cuda}}
            yield Job(f"pypi-cache-action-{slug}", [set_up, pip_install(f"pypi-cache-{slug}")])
