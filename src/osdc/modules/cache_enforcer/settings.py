"""The block `cache_enforcer`."""

from typing import Annotated

from osdc.config.settings import Settings
from osdc.config.values import Positive, matching

# The kernel matches at most 128 bytes, and a pattern adds 8 to the name.
Domain = Annotated[
    str,
    matching(
        r"(?=.{1,118}$)[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)+",
        "a whole host name in lower case, such as ghcr.io",
    ),
]


class CacheEnforcerSettings(Settings):
    """Names that jobs may reach only through a cache. Each blocks itself, not its subdomains."""

    key = "cache_enforcer"

    registry_domains: tuple[Domain, ...] = (
        "docker.io",
        "index.docker.io",
        "registry-1.docker.io",
        "auth.docker.io",
        "production.cloudflare.docker.com",
        "ghcr.io",
        "nvcr.io",
        "quay.io",
        "registry.k8s.io",
    )
    """The names that Harbor stands in for."""
    pypi_domains: tuple[Domain, ...] | None = None
    """Those that `pypi-cache` stands in for. Default: the hosts of `index_url` and `files_url`."""
    lift_when_cache_is_down: bool = True
    """Open the direct route while a cache fails its health check."""
    startup_timeout_seconds: Positive = 120
    """How long a new node waits for its rules before it takes jobs without them."""
