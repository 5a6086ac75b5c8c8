"""What the user asked a deploy to do."""

from dataclasses import dataclass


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
