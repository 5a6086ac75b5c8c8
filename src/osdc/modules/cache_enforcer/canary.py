"""Canary jobs: the direct routes are barred with the enforcer, and open without it."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.modules.cache_enforcer.settings import CacheEnforcerSettings
from osdc.modules.canary import Job, script
from osdc.modules.pypi_cache.canary import pip_install
from osdc.modules.pypi_cache.settings import PypiCacheSettings


def jobs(_project: Project, cluster: Cluster) -> Iterator[Job]:
    settings = cluster.settings(CacheEnforcerSettings)
    pypi = settings.pypi_domains or cluster.settings(PypiCacheSettings).upstream_hosts
    hosts = " ".join([*settings.registry_domains, *pypi])
    blocked = script(__file__, "blocked", HOSTS=hosts, OPEN_URL="${{ github.api_url }}")
    yield Job("cache-enforcer", [blocked])


def jobs_without(_project: Project, _cluster: Cluster) -> Iterator[Job]:
    yield Job("direct-pip", [pip_install("", PIP_INDEX_URL="", PIP_EXTRA_INDEX_URL="")])
