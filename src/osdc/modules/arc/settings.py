"""The block `arc`."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import Cpu, Memory, ObjectName, Positive, Repository, Url, Version, matching
from osdc.model import wording

FORK_MARK = "-jeanschmidt."


def _fork_spelt_right(version: str) -> str:
    """A slip in the fork's name would select stock ARC, which has no such version."""
    release, _, suffix = version.partition("-")
    name = suffix.rstrip("0123456789")
    if FORK_MARK not in version and wording.closest(name, [FORK_MARK[1:]]):
        fix = f"write {release}{FORK_MARK}{suffix[len(name) :] or 'N'}"
        raise InvalidValue(f"{version} is neither stock ARC nor its fork", fix)
    return version


class ArcSettings(Settings):
    """The ARC controller, and what all scale sets share."""

    key = "arc"

    chart_version: Annotated[
        str,
        matching(r"\d+\.\d+\.\d+(-[\w.-]{1,40})?", "a version such as 0.14.1, with no leading v"),
        AfterValidator(_fork_spelt_right),
    ] = "0.14.1"
    """ARC's version. One with `-jeanschmidt.N` selects that fork, its listener and its hooks."""
    replica_count: Positive = 2
    """Controller replicas."""
    log_level: Literal["debug", "info", "warn", "error"] = "info"
    """The log level of the controller and the listeners."""
    controller_cpu_request: Cpu = "1"
    """The controller's CPU request."""
    controller_cpu_limit: Cpu = "4"
    """Its CPU limit."""
    controller_memory_request: Memory = "2Gi"
    """Its memory request."""
    controller_memory_limit: Memory = "4Gi"
    """Its memory limit."""
    image_repository: Repository | None = None
    """Its image, without a tag. Default: that of the chart."""
    image_tag: Version | None = None
    """Its tag. Default: the chart's version."""
    runner_image_tag: (
        Annotated[
            str, matching(r"(?!v\d)\w[\w.@:-]{0,199}", "a tag such as 2.334.0, with no leading v")
        ]
        | None
    ) = None
    """Pin the runner image. Default: GitHub's newest release, locked per commit."""
    hooks_version: Version = "0.8.18"
    """On the fork: the release of the patched container hooks."""
    hooks_sha256: Annotated[str, matching("[0-9a-f]{64}", "64 hexadecimal digits")] | None = None
    """On the fork: the SHA-256 that this release's archive must have."""
    queue_url: Url | None = None
    """On the fork: the whole URL at which listeners read the queued jobs."""
    queue_token_secret: ObjectName = "hud-token"
    """On the fork: an optional Secret in `arc-systems` whose key `token` opens that URL."""

    @property
    def is_fork(self) -> bool:
        return FORK_MARK in self.chart_version

    @property
    def publisher(self) -> str:
        return "jeanschmidt" if self.is_fork else "actions"

    @property
    def controller_repository(self) -> str:
        return self.image_repository or f"ghcr.io/{self.publisher}/gha-runner-scale-set-controller"

    @property
    def controller_version(self) -> str:
        return self.image_tag or self.chart_version
