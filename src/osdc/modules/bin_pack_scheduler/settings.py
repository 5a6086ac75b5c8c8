"""The block `bin_pack_scheduler`."""

from osdc.config.settings import Settings
from osdc.config.values import Positive


class SchedulerSettings(Settings):
    """The bin-pack scheduler. Job pods opt in with `arc-runners.scheduler_name`."""

    key = "bin_pack_scheduler"

    replicas: Positive = 3
    """One leads; the others stand by."""
