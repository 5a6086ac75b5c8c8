"""The block `node_compactor`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from osdc.agents.compactor import settings as agent
from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import Count, LabelKey, Positive, matching

Share = Annotated[float, Field(ge=0, le=1)]

_DEFAULT = agent.Settings()


class CompactorSettings(Settings):
    """The node compactor."""

    key = "node_compactor"

    enabled: bool = True
    """Deploy the compactor, and let it manage every pool that does not opt out."""
    replicas: Positive = 2
    """One leads; the others stand by."""
    interval_seconds: Positive = int(_DEFAULT.interval_seconds)
    """Seconds between rounds of tainting. A pending pod untaints a node at once."""
    max_uptime_hours: Positive = int(_DEFAULT.max_uptime_hours)
    """Older nodes are tainted first and never reserved."""
    min_nodes: Count = _DEFAULT.min_nodes
    """The fewest nodes that a fleet is deemed to need."""
    min_node_age_seconds: Count = int(_DEFAULT.min_node_age_seconds)
    """Younger nodes are never tainted."""
    dry_run: bool = _DEFAULT.dry_run
    """Decide and log, but write nothing to any node."""
    capacity_reservation_nodes: Count = _DEFAULT.capacity_reservation_nodes
    """Nodes per pool to mark do-not-disrupt for Karpenter."""
    nodepool_label: LabelKey = _DEFAULT.nodepool_label
    """The label by which a NodePool opts in, with the value `true`."""
    taint_key: LabelKey = _DEFAULT.taint_key
    """The key of the NoSchedule taint that lets a node empty."""
    taint_cooldown_seconds: Count = int(_DEFAULT.taint_cooldown_seconds)
    """How long a node stays tainted, unless it is urgently needed."""
    fleet_cooldown_seconds: Count = int(_DEFAULT.fleet_cooldown_seconds)
    """How long no node of a fleet is tainted after a burst. 0 is off."""
    taint_rate: Share = _DEFAULT.taint_rate
    """The share of a fleet's surplus that one cycle may taint; at least one node."""
    spare_capacity_nodes: Count = _DEFAULT.spare_capacity_nodes
    """Lightly used nodes to keep untainted in each fleet."""
    spare_capacity_ratio: Share = _DEFAULT.spare_capacity_ratio
    """The same as a share of the fleet. The larger of the two holds."""
    spare_capacity_threshold: Share = _DEFAULT.spare_capacity_threshold
    """The highest utilisation that counts as lightly used."""
    peak_window_seconds: Count = int(_DEFAULT.peak_window_seconds)
    """How long a peak of demand keeps nodes untainted."""
    pending_pod_min_age_seconds: Count = int(_DEFAULT.pending_pod_min_age_seconds)
    """Younger pending pods are not seen."""
    pending_pod_max_age_seconds: Positive = int(_DEFAULT.pending_pod_max_age_seconds)
    """Older pending pods no longer count as demand. They still untaint nodes."""
    metrics_host: Annotated[str, matching(r"::|0\.0\.0\.0", "`::` or 0.0.0.0")] = (
        _DEFAULT.metrics_host
    )
    """Where metrics and probes listen: `::` for IPv4 and IPv6, or `0.0.0.0` for IPv4 alone."""
    metrics_port: Annotated[int, Field(ge=1024, le=65535)] = _DEFAULT.metrics_port
    """The port of metrics and probes."""

    @model_validator(mode="after")
    def _ages_in_order(self) -> Self:
        if self.pending_pod_min_age_seconds >= self.pending_pod_max_age_seconds:
            raise InvalidValue(
                f"it must be below pending_pod_max_age_seconds, {self.pending_pod_max_age_seconds}",
                "lower it, or raise the maximum",
                at=("pending_pod_min_age_seconds",),
            )
        return self

    def for_agent(self) -> agent.Settings:
        """Return what the compactor itself, and so its plan, works with."""
        return agent.Settings(**{f.name: getattr(self, f.name) for f in agent.VARIABLES.values()})
