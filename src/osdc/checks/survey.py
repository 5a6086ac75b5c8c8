"""What the rules look at: each cluster's settings and render, and what was found so far."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from osdc.config.project import Cluster, Project
from osdc.model.findings import Finding
from osdc.modules import registry
from osdc.modules.arc_runners import resolve as runners
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.modules.bundle import Bundle
from osdc.modules.declaration import Module
from osdc.modules.nodepools import resolve as pools
from osdc.modules.nodepools.resolve import PoolSpec


class Fault(NamedTuple):
    """A finding in one cluster. Of those with one rule and cause, only the worst is shown."""

    finding: Finding
    cause: Hashable = None
    """Default: the finding's line and subject."""
    badness: float = 0
    """The fix of the worst must also work for the others."""


@dataclass
class ClusterView:
    project: Project
    cluster: Cluster
    bundle: Bundle | None = None
    """None if the cluster is not being checked, or cannot be rendered."""
    errors: list[Finding] = field(default_factory=list)
    """What earlier rules found, so that later ones can leave out its consequences."""

    @cached_property
    def modules(self) -> dict[str, Module]:
        return registry.enabled(self.project, self.cluster)

    @cached_property
    def scale_sets(self) -> list[ScaleSet]:
        return runners.scale_sets(self.project, self.cluster)

    @cached_property
    def all_pools(self) -> list[PoolSpec]:
        return pools.cluster_pools(self.project, self.cluster)

    @cached_property
    def pools(self) -> dict[str, PoolSpec]:
        """Return the defined pools that the cluster's region has, by name."""
        return {pool.name: pool for pool in self.all_pools if pool.offered_in(self.cluster)}

    def has_error(self, *rules: str) -> bool:
        return any(error.rule in rules for error in self.errors)

    def files_with(self, rules: Iterable[str]) -> set[str]:
        """Return the files in which one of these rules found an error."""
        wanted = set(rules)
        return {e.origin.file for e in self.errors if e.origin and e.rule in wanted}


@dataclass(frozen=True)
class Survey:
    project: Project
    everything: list[ClusterView]
    """Every cluster whose settings could be read."""
    chosen: list[ClusterView]

    def rendered(self) -> Iterator[tuple[ClusterView, Bundle]]:
        return ((view, view.bundle) for view in self.chosen if view.bundle)


def once_per_cause(faults: Iterable[tuple[ClusterView, Finding | Fault]]) -> list[Finding]:
    """Join what several clusters found about one cause."""
    groups: dict[Hashable, list[tuple[str, Fault]]] = {}
    for view, found in faults:
        fault = found if isinstance(found, Fault) else Fault(found)
        finding = fault.finding
        cause = (finding.origin, finding.subject) if fault.cause is None else fault.cause
        groups.setdefault((finding.rule, finding.severity, cause), []).append(
            (view.cluster.id, fault)
        )
    return [
        replace(
            max((fault for _, fault in group), key=lambda fault: fault.badness).finding,
            clusters=tuple(dict.fromkeys(cluster_id for cluster_id, _ in group)),
        )
        for group in groups.values()
    ]
