"""The blocks `arc-runners` and `arc-runners-*`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import Count, DnsLabel, Line, ObjectName, Positive, matching

FreshMultiplier = Annotated[float, Field(ge=0, le=100)]


def _registration_url(url: str) -> str:
    """Refuse the addresses that a browser, git or the API have for the same place."""
    meant = re.sub(r"\.git/?$", "", url).replace("://api.github.com/", "://github.com/")
    meant = re.sub(r"(://[^/]+)/(?:orgs|organizations)/(?=.)", r"\1/", meant)
    if meant != url:
        raise InvalidValue(f"runners cannot register at {url}", f"write {meant}")
    return url


class RunnerModuleSettings(Settings):
    """What a cluster sets for the runners of one `arc-runners*` module."""

    capacity_aware_fresh_multiplier: FreshMultiplier = 1.0
    """On the fork: scales this cluster's share of newly queued jobs."""


class RunnersSettings(RunnerModuleSettings):
    """The cluster's GitHub identity. A cluster's own block replaces that of `defaults` whole."""

    key = "arc-runners"

    github_config_url: Annotated[
        str,
        matching(
            r"https?://[\w.:-]+(/[\w.-]+){1,2}/?",
            "the URL of an organisation, repository or enterprise, such as https://github.com/acme",
        ),
        AfterValidator(_registration_url),
    ]
    """Where the runners register."""
    github_secret_name: ObjectName
    """The Secret in `arc-runners` that holds a GitHub App's credentials, or a token."""
    runner_name_prefix: Annotated[
        str,
        matching(
            r"([a-z0-9]+(\.|[_-]+))*[a-z0-9]*", "lower-case letters, digits and hyphens, as in ci-"
        ),
    ] = ""
    """Starts every scale set's name, and so every `runs-on` label."""
    runner_group: Line | None = None
    """The GitHub runner group. It beats a definition's."""
    scheduler_name: DnsLabel | None = None
    """The scheduler of job pods. It counts only if a module of that name is enabled."""
    prepare_job_timeout_seconds: Positive = 1500
    """How long a job waits for its pod before it fails."""
    node_launch_seconds: Count = 180
    """Part of a cold start: from asking for a node until it is ready."""
    image_pull_seconds: Count = 900
    """Part of a cold start: pulling the largest job image."""
    git_cache_sync_seconds: Count = 112
    """Part of a cold start, with `git-cache`: the node's first copy."""
