"""What a `Step`'s function gets and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from osdc.clients.kube.client import KubeClient
from osdc.clients.variables import Offer
from osdc.config.project import Cluster, Project
from osdc.modules.facts import Facts


@dataclass(frozen=True, kw_only=True)
class StepContext:
    project: Project
    cluster: Cluster
    module: str
    client: KubeClient
    kubeconfig: Path
    facts: Facts
    secrets: Mapping[str, str]
    """Sensitive OpenTofu outputs. Unlike facts, they reach no manifest, diff or record."""
    force: bool
    offer: Offer


StepFunction = Callable[[StepContext], Mapping[str, str] | None]
"""Returns the facts that it learnt. The rest of the deploy is rendered again with them."""
