"""What a compactor may touch, and the names that it shares with its Deployment."""

from typing import NamedTuple

NAME = "node-compactor"
NAMESPACE = "kube-system"
EVENT_NAMESPACE = "default"
"""Kubernetes keeps the Events of objects that have no namespace here."""
HEALTH_PATH = "/healthz"
READINESS_PATH = "/readyz"
GRACE_SECONDS = 120
RESERVED = "node-compactor.osdc.io/capacity-reserved"


class Scope(NamedTuple):
    """The default is the deployed compactor's. `test-compactor` confines its own."""

    namespace: str = NAMESPACE
    node_labels: str = ""
    reserved_annotation: str = RESERVED

    @property
    def foreign_do_not_disrupt_annotation(self) -> str:
        """Marks a reserved node whose `do-not-disrupt` someone else had set."""
        return f"{self.reserved_annotation}-keeps-do-not-disrupt"


DEPLOYED = Scope()


def lease_name(*, dry_run: bool) -> str:
    """A dry run stays apart, so that it can neither depose nor succeed a compactor that acts."""
    return f"{NAME}-dry-run" if dry_run else NAME


def state_name(*, dry_run: bool) -> str:
    return f"{lease_name(dry_run=dry_run)}-state"
