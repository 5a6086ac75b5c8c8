"""The blocks `base`, `access_config` and `coredns`."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from osdc.config.project import Cluster
from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import InstanceTypeName, Line, Positive, Version, matching
from osdc.model import instances
from osdc.model.findings import Finding

# The rule `<name>-karpenter-instance-state-change` may have 64 characters.
_FITS_AWS_NAMES = re.compile(r"[a-z0-9][a-z0-9-]{0,31}")


def _network(text: str) -> str:
    try:
        network = ipaddress.IPv4Network(text)
    except ValueError as error:
        raise InvalidValue(str(error), "write an IPv4 network such as 10.0.0.0/16") from error
    if network.is_loopback or network.is_link_local or network.is_multicast or text[:2] == "0.":
        raise InvalidValue(f"AWS refuses {text} for a VPC", "use a private one such as 10.0.0.0/16")
    size = network.prefixlen
    # A VPC is at most a /16, and a public subnet, a 256th of it, at least a /28.
    if not 16 <= size <= 20:
        raise InvalidValue(f"a /{size} cannot hold the subnets", "use a size from /16 to /20")
    return text


def _public_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text))
    except ValueError as error:
        raise InvalidValue(str(error), "write a network such as 203.0.113.0/24") from error


def _x86(name: str) -> str:
    if instances.catalogue()[name].arch != "amd64":
        raise InvalidValue(f"{name} cannot run Harbor's images", "choose an x86-64 type")
    return name


Network = Annotated[str, AfterValidator(_network)]
Addon = Literal["vpc-cni", "kube-proxy", "coredns", "aws-ebs-csi-driver"]


class BaseSettings(Settings):
    """The cluster and its base nodes. Under `defaults`, these keys may stand without `base`."""

    key = "base"

    aws_account_id: Annotated[str, matching(r"\d{12}", "the account's 12 digits")] | None = None
    """The cluster's AWS account. Credentials for another are refused."""
    extra_tags: dict[Line, Line] = {}
    """More tags for all that OpenTofu creates."""
    vpc_cidr: Network = "10.0.0.0/16"
    """The VPC's IPv4 network."""
    single_nat_gateway: bool = False
    """One NAT gateway for all zones, instead of one each."""
    nat_gateway_addresses: Annotated[int, Field(ge=1, le=8)] = 8
    """Elastic IPs per NAT gateway. More than 2, or 5 in a region, need a raised quota."""
    public_access_cidrs: Annotated[
        tuple[Annotated[str, AfterValidator(_public_network)], ...], Field(max_length=40)
    ] = ()
    """The networks that may reach the public API endpoint. Default: all."""
    enforce_network_policies: bool = True
    """Have the VPC CNI enforce NetworkPolicies. It does not see a pod's IPv4 egress."""
    addon_versions: dict[Addon, Version] = {}
    """Add-on versions. Default: tested ones on 1.35, else EKS's default for `eks_version`."""
    eks_version: Annotated[str, matching(r"1\.\d\d", "a Kubernetes minor version such as 1.35")] = (
        "1.35"
    )
    """The Kubernetes version. kube-proxy and the bin-pack scheduler follow it."""
    base_node_count: Positive = 3
    """How many nodes run the controllers and Harbor."""
    base_node_instance_type: Annotated[InstanceTypeName, AfterValidator(_x86)] = "m5.xlarge"
    """Their instance type, an x86-64 one."""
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
    """EKS's mode. Default: `CONFIG_MAP`, or `API_AND_CONFIG_MAP` with admin roles."""
    cluster_admin_role_names: tuple[
        Annotated[str, matching(r"[\w+=.@/-]+", "an IAM role's name")], ...
    ] = ()
    """IAM roles that get cluster-admin through access entries."""

    @model_validator(mode="after")
    def _can_hold_entries(self) -> Self:
        if self.cluster_admin_role_names and self.authentication_mode == "CONFIG_MAP":
            cause = "CONFIG_MAP has no access entries for cluster_admin_role_names"
            raise InvalidValue(cause, "use API_AND_CONFIG_MAP", at=("authentication_mode",))
        return self


class CoreDnsSettings(Settings):
    """The CoreDNS add-on."""

    key = "coredns"

    replicas: Annotated[int, Field(ge=2, le=1000)] = 6
    """A fixed number; there is no autoscaling."""


def cluster_name_findings(cluster: Cluster) -> Iterator[Finding]:
    name = cluster.name
    if not _FITS_AWS_NAMES.fullmatch(name):
        message = f"AWS refuses the S3 bucket or the event rules whose names start with {name}"
        fix = "use up to 32 characters: lower-case letters, digits and hyphens"
        origin = cluster.general.origin("cluster_name")
        yield Finding("cluster-name", "error", message, fix, origin, subject=name)
