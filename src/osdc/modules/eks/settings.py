"""The blocks `base`, `access_config` and `coredns`."""

import ipaddress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import InstanceTypeName, Positive, matching


def _network(text: str) -> str:
    try:
        ipaddress.IPv4Network(text)
    except ValueError as error:
        raise InvalidValue(str(error), "write an IPv4 network such as 10.0.0.0/16") from error
    return text


Network = Annotated[str, AfterValidator(_network)]


class BaseSettings(Settings):
    """The cluster and its base nodes. Under `defaults`, these keys may also stand without `base`."""

    key = "base"

    vpc_cidr: Network = "10.0.0.0/16"
    """The VPC's IPv4 network."""
    single_nat_gateway: bool = False
    """One NAT gateway for all zones, instead of one each."""
    eks_version: Annotated[str, matching(r"1\.\d\d", "a Kubernetes minor version such as 1.35")] = (
        "1.35"
    )
    """The Kubernetes version. kube-proxy and the bin-pack scheduler follow it."""
    base_node_count: Positive = 3
    """How many nodes run the controllers and Harbor."""
    base_node_instance_type: InstanceTypeName = "m5.xlarge"
    """Their instance type."""
    base_node_max_unavailable_percentage: Annotated[int, Field(ge=1, le=100)] = 33
    """The share of them that an update replaces at once."""
    base_node_ami_version: Annotated[
        str, matching(r"v[\d*]+", "an AMI release such as v20260318")
    ] = "v*"
    """Their AMI's release. `v*` is the newest."""


class AccessSettings(Settings):
    """Who may use the cluster's API."""

    key = "access_config"

    authentication_mode: Literal["CONFIG_MAP", "API_AND_CONFIG_MAP", "API"] | None = None
    """EKS's authentication mode."""
    cluster_admin_role_names: tuple[
        Annotated[str, matching(r"[\w+=.@/-]+", "an IAM role's name")], ...
    ] = ()
    """IAM roles that get cluster-admin through access entries."""


class CoreDnsSettings(Settings):
    """The CoreDNS add-on."""

    key = "coredns"

    replicas: Annotated[int, Field(ge=2, le=1000)] = 6
    """A fixed number; there is no autoscaling."""
