"""Canary job: a clone borrows from the node's cache."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.modules.canary import Job, script
from osdc.modules.git_cache import tiers
from osdc.modules.git_cache.settings import GitCacheSettings


def jobs(_project: Project, cluster: Cluster) -> Iterator[Job]:
    settings = cluster.settings(GitCacheSettings)
    for folder in settings.folders[:1]:
        cached, url = f"{tiers.POD_PATH}/{folder}", f"{settings.base_url}/{folder}"
        yield Job("git-cache", [script(__file__, "git-cache", CACHED=cached, URL=url)])
