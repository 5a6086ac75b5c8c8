"""The block `git_cache`."""

from typing import Annotated

from osdc.config.settings import Settings
from osdc.config.values import Cpu, Image, Memory, Positive, Url, matching

Repository = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][\w-]{0,38}/(?!\.+$)[\w.-]{1,100}(?<!\.git)",
        "owner/name, as in acme/app, without a host or .git",
    ),
]


class GitCacheSettings(Settings):
    """Repositories that every runner and builder node keeps a copy of. Every job can read them."""

    key = "git_cache"

    repositories: tuple[Repository, ...] = ()
    """Public repositories to keep bare, at `/opt/git-cache/<owner>/<name>.git`."""
    repositories_with_submodules: tuple[Repository, ...] = ()
    """Public repositories to keep with their submodules, at `/opt/git-cache/<owner>/<name>`."""
    base_url: Url = "https://github.com"
    """Where the repositories are fetched from."""
    refresh_seconds: Positive = 300
    """The pause between two refreshes, in each tier."""
    startup_timeout_seconds: Positive = 300
    """How long a new node waits for its first copy before it takes jobs without it."""
    image: Image = "public.ecr.aws/docker/library/python:3.13-alpine"
    """An image with Python 3.11 or later. If it lacks git or rsync, `apk` adds them at start."""
    central_replicas: Positive = 2
    """Replicas of the central tier."""
    central_cpu_request: Cpu = "2"
    """The CPU request of a central replica."""
    central_cpu_limit: Cpu = "2"
    """Its CPU limit."""
    central_memory_request: Memory = "4Gi"
    """Its memory request."""
    central_memory_limit: Memory = "8Gi"
    """Its memory limit."""
    central_storage_size: Memory = "50Gi"
    """The size of its volume. Kubernetes cannot change this on an existing StatefulSet."""

    @property
    def folders(self) -> list[str]:
        """Return each copy's path within the cache."""
        bare = (f"{name}.git" for name in self.repositories)
        return list(dict.fromkeys([*self.repositories_with_submodules, *bare]))
