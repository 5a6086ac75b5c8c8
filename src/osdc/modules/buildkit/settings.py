"""The block `buildkit`."""

from typing import Annotated

from pydantic import Field

from osdc.config.settings import Settings
from osdc.config.values import Image, InstanceTypeName, Positive

# The balancer learns the builders from one DNS answer, which holds about 2,300 addresses.
Builders = Annotated[int, Field(ge=0, le=2000)]
MostBuilders = Annotated[int, Field(ge=1, le=2000)]


class AutoscalingSettings(Settings):
    """Scale each architecture to its running and queued builds. Needs the module `keda`."""

    enabled: bool = False
    """Scale with KEDA instead of keeping a fixed number of builders."""
    amd64_min: Builders = 2
    """The fewest amd64 builders."""
    amd64_max: MostBuilders = 8
    """The most amd64 builders."""
    amd64_fallback: Builders = 0
    """How many amd64 builders to run while KEDA cannot read the balancer. 0 changes nothing."""
    arm64_min: Builders = 4
    """The fewest arm64 builders."""
    arm64_max: MostBuilders = 8
    """The most arm64 builders."""
    arm64_fallback: Builders = 0
    """How many arm64 builders to run while KEDA cannot read the balancer. 0 changes nothing."""


class BuildkitSettings(Settings):
    """The image builders and their nodes."""

    key = "buildkit"

    amd64_instance_types: dict[InstanceTypeName, Positive] = {
        "m6id.24xlarge": 2,
        "m6id.12xlarge": 1,
    }
    """Builders per node by instance type, in order of preference. The first sizes the pod."""
    arm64_instance_types: dict[InstanceTypeName, Positive] = {"m7gd.16xlarge": 4}
    """The same for arm64."""
    replicas_per_arch: Builders = 4
    """Builders of each architecture, without autoscaling."""
    amd64_replicas: Builders | None = None
    """Replaces `replicas_per_arch` for amd64."""
    arm64_replicas: Builders | None = None
    """Replaces `replicas_per_arch` for arm64."""
    autoscaling: AutoscalingSettings = Field(default_factory=AutoscalingSettings)
    """Scaling by demand."""
    image: Image = "moby/buildkit:v0.29.0"
    """The builders' image."""
    balancer_image: Image = "public.ecr.aws/docker/library/haproxy:3.1-alpine"
    """The balancer's image."""
    amd64_instance_type: InstanceTypeName | None = None
    """The older form of an `amd64_instance_types` with one entry."""
    arm64_instance_type: InstanceTypeName | None = None
    """The older form of an `arm64_instance_types` with one entry."""
    pods_per_node: Positive | None = None
    """Builders per node in the older form. Default: 2."""
    amd64_pods_per_node: Positive | None = None
    """Replaces `pods_per_node` for amd64."""
    arm64_pods_per_node: Positive | None = None
    """Replaces `pods_per_node` for arm64."""
