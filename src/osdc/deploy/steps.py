"""What the steps of a deploy share: its options, and how a failure names its step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from osdc.model.errors import OsdcError, describe


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    command: str = "deploy"
    """The subject in the audit trail."""
    modules: tuple[str, ...] = ()
    """None for all; `base` stands for every part of the base."""
    infrastructure: bool | None = None
    """Whether to run OpenTofu, Helm and the image steps. By default only on EKS."""
    force: bool = False
    confirmed: bool = False
    skip_check: str | None = None
    adopt: bool = False
    allow_mass_delete: bool = False
    allow_destroy: bool = False


@contextmanager
def named(step: str) -> Iterator[None]:
    """Put the step before any error's text, be it a full disk or a fault of ours."""
    try:
        yield
    except Exception as error:
        raise OsdcError(f"{step} failed: {describe(error)}") from error
