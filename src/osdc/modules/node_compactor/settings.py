"""The block `node_compactor`."""

from osdc.config.settings import Settings
from osdc.config.values import Count, Positive


class CompactorSettings(Settings):
    """The node compactor."""

    key = "node_compactor"

    enabled: bool = True
    """Deploy the compactor, and let it manage every pool that does not opt out."""
    interval_seconds: Positive = 20
    """Seconds between closings."""
    max_uptime_hours: Positive = 48
    """Older nodes are closed first and never reserved."""
    min_nodes: Count = 1
    """The fewest nodes that a fleet is deemed to need."""
    min_node_age_seconds: Count = 900
    """Younger nodes are never closed."""
    dry_run: bool = False
    """Decide and log, but write nothing to any node."""
    capacity_reservation_nodes: Count = 0
    """Nodes per pool to shield from Karpenter."""
