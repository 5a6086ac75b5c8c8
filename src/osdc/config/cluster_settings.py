"""The keys of a cluster that belong to no module."""

from typing import Annotated

from osdc.config.settings import Settings
from osdc.config.values import Bucket, Count, Region, Version, matching

ModuleName = Annotated[
    str, matching(r"[a-z0-9]([\w-]{0,38}[a-z0-9])?", "a module's name, such as nodepools")
]

CLUSTER_ONLY = (
    "region",
    "cluster_name",
    "modules",
    "state_bucket",
    "pause_runners",
    "proactive_capacity_max",
    "capacity_aware_age_threshold_seconds",
    "capacity_aware_fresh_multiplier",
)
"""Keys that are never taken from `defaults`."""


class ClusterSettings(Settings):
    """The keys of a cluster that stand in no block."""

    region: Region
    """The AWS region."""
    cluster_name: Annotated[
        str, matching(r"[A-Za-z0-9][\w-]{0,99}", "letters, digits, - and _, as EKS requires")
    ]
    """The EKS cluster's name, which also starts the names of its AWS resources."""
    modules: tuple[ModuleName, ...] = ()
    """The modules to deploy after the base, in order."""
    state_bucket: Bucket | None = None
    """The S3 bucket for OpenTofu state. Default: `ciforge-tfstate-<cluster id>`."""
    state_region: Region = "us-west-2"
    """The region of the state bucket and the lock table."""
    state_lock_table: Annotated[str, matching(r"[\w.-]{3,255}", "a DynamoDB table's name")] = (
        "ciforge-terraform-locks"
    )
    """The DynamoDB table that holds OpenTofu's locks."""
    recycle_karpenter_nodes: bool = False
    """Replace every Karpenter node at the end of a deploy."""
    pause_runners: bool = False
    """Cap every scale set at 0."""
    proactive_capacity_max: Count | None = None
    """A ceiling on every runner's warm capacity."""
    capacity_aware_age_threshold_seconds: Count = 900
    """On the ARC fork: the age at which every peer cluster claims a queued job. 0 is never."""
    alloy_chart_version: Version = "1.6.2"
    """The Alloy chart of `monitoring` and `logging`."""
