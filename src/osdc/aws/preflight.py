"""What must hold before a deploy changes anything."""

from collections.abc import Iterator
from dataclasses import replace

from osdc.aws import state
from osdc.aws.reservations import reservation_findings
from osdc.aws.state import State
from osdc.clients.aws import api
from osdc.clients.aws.api import AwsError, Service
from osdc.config.project import Cluster, Project
from osdc.model.findings import Finding, FindingsError
from osdc.modules.bundle import BASE
from osdc.modules.eks.settings import BaseSettings, cluster_name_findings
from osdc.project import tofu_roots

_MOST_ZONES = 3


def _wrong_account(cluster: Cluster, actual: str, expected: str, source: str) -> Finding:
    return Finding(
        "aws-account",
        "error",
        f"your credentials are for the AWS account {actual}, but {source} says {expected}",
        "choose the right credentials, as with AWS_PROFILE",
        cluster.settings(BaseSettings).origin("aws_account_id"),
    )


def _access_findings(cluster: Cluster) -> Iterator[Finding]:
    account = api.account_id(cluster.region)
    expected = cluster.settings(BaseSettings).aws_account_id
    if expected and expected != account:
        yield _wrong_account(cluster, account, expected, "base.aws_account_id")
        return
    store = tofu_roots.store_of(cluster)
    fix = f"run `osdc bootstrap {cluster.id}`"
    if not store.bucket_exists():
        message = f"the state bucket {store.bucket} does not exist"
        yield Finding("state-bucket", "error", message, fix, cluster.general.origin("state_bucket"))
    elif not store.table_exists():
        message = f"the lock table {store.table} does not exist in {store.region}"
        yield Finding("state-bucket", "error", message, fix, cluster.general.origin("state_region"))
    else:
        yield from _misplaced(cluster, state.read(cluster, BASE), account)


def _misplaced(cluster: Cluster, base: State, account: str) -> Iterator[Finding]:
    """In another account or region, OpenTofu would find nothing and build a second cluster."""
    for resource in base.resources("aws_eks_cluster"):
        _, _, _, region, owner, _ = resource.attributes["arn"].split(":")
        if owner != account:
            yield _wrong_account(cluster, account, owner, "the cluster's state")
        elif region != cluster.region:
            message = (
                f"the cluster is in {region} by its state, and cannot move to {cluster.region}"
            )
            fix = "restore the region, and add a cluster with another id for the new one"
            yield Finding("aws-region", "error", message, fix, cluster.general.origin("region"))


def check_access(cluster: Cluster) -> list[Finding]:
    """Check the credentials, their account, and the place of the state."""
    try:
        found = list(_access_findings(cluster))
    except AwsError as error:
        fix = "check your AWS credentials and what they may do"
        found = [Finding("aws-credentials", "error", str(error), fix)]
    return [replace(finding, clusters=(cluster.id,)) for finding in found]


def require_access(cluster: Cluster) -> None:
    if problems := check_access(cluster):
        raise FindingsError(problems)


def _address_findings(cluster: Cluster) -> Iterator[Finding]:
    settings = cluster.settings(BaseSettings)
    ec2 = Service("ec2", cluster.region)
    plain = [{"Name": "opt-in-status", "Values": ["opt-in-not-required"]}]
    zones = ec2.call("describe_availability_zones", Filters=plain)["AvailabilityZones"]
    gateways = 1 if settings.single_nat_gateway else min(len(zones), _MOST_ZONES)
    needed = gateways * settings.nat_gateway_addresses
    used = len(ec2.call("describe_addresses")["Addresses"])
    quota = "vpc-max-elastic-ips"
    for limit in ec2.call("describe_account_attributes", AttributeNames=[quota])[
        "AccountAttributes"
    ]:
        most = limit["AttributeValues"][0]["AttributeValue"]
        if limit["AttributeName"] == quota and needed > int(most) - used:
            yield Finding(
                "elastic-ip-quota",
                "warning",
                f"the NAT gateways need {needed} Elastic IPs; EC2 allows {most}, {used} in use",
                "raise the quota, or lower base.nat_gateway_addresses",
                settings.origin("nat_gateway_addresses"),
            )


def check_aws(project: Project, cluster: Cluster) -> list[Finding]:
    """Check access, then what a new cluster needs, then the capacity reservations."""
    if found := check_access(cluster):
        return found
    try:
        if state.read(cluster, BASE).is_empty:
            found += [*cluster_name_findings(cluster), *_address_findings(cluster)]
        found += reservation_findings(project, cluster)
    except AwsError as error:
        found.append(Finding("aws-credentials", "error", str(error), "allow it, or try again"))
    return [replace(finding, clusters=(cluster.id,)) for finding in found]
