import time

import pytest

from osdc.aws import preflight
from osdc.model.kube import times
from tests.support import projects
from tests.support.infrastructure import document, east, put_state, set_base

DAY = 24 * 3600
EC2_DENIAL = (
    "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>"
)


def findings(folder):
    return preflight.check_aws(*east(folder))


def rules(folder):
    return [(finding.rule, finding.severity) for finding in findings(folder)]


@pytest.fixture
def ready(bootstrapped):
    set_base(bootstrapped, "nat_gateway_addresses: 1")
    return bootstrapped


def test_a_bootstrapped_account_passes(ready):
    set_base(ready, "aws_account_id: 123456789012")
    assert findings(ready) == []


def test_without_credentials_the_fix_is_named(aws, small_project, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    (finding,) = findings(small_project)
    assert (finding.rule, "AWS_PROFILE" in finding.message) == ("aws-credentials", True)


def test_a_missing_bucket_or_table_points_to_bootstrap(ready, aws):
    aws.client("dynamodb", "us-west-2").delete_table(TableName="ciforge-terraform-locks")
    assert "lock table" in findings(ready)[0].message
    result = projects.osdc("-C", ready, "plan", "west")
    assert (result.exit_code, "osdc bootstrap west" in result.stderr) == (1, True)


def test_another_account_than_the_settings_is_refused(ready):
    set_base(ready, "aws_account_id: 000000000001")
    assert rules(ready) == [("aws-account", "error")]


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("us-east-1:123456789012", []),
        ("us-east-1:000000000001", [("aws-account", "error")]),
        ("eu-west-1:123456789012", [("aws-region", "error")]),
    ],
)
def test_the_state_remembers_the_account_and_the_region(ready, place, expected):
    cluster = ("aws_eks_cluster", {"arn": f"arn:aws:eks:{place}:cluster/acme-ci-east"})
    put_state(east(ready)[1], "base", document(cluster))
    assert rules(ready) == expected


def test_a_new_cluster_needs_a_usable_name_and_enough_addresses(bootstrapped):
    projects.edit(bootstrapped, "clusters.yaml", "acme-ci-east", "Acme_CI")
    assert rules(bootstrapped) == [("cluster-name", "error"), ("elastic-ip-quota", "warning")]
    assert "need 24 Elastic IPs" in findings(bootstrapped)[1].message


@pytest.fixture
def reserving(ready):
    pool = "nodepool:\n  name: held\n  instance_type: p5.48xlarge\n  gpu: true\n"
    reserved = "  capacity_type: reserved\n  capacity_reservation_ids:\n    - cr-0\n    - cr-1\n"
    projects.create(ready, "pools/held.yaml", pool + reserved)
    return ready


def reserve(aws, reservation_id, state="active", days=None, instance_type="p5.48xlarge"):
    end = {} if days is None else {"endDate": times.timestamp(time.time() + days * DAY)}
    fields = {"capacityReservationId": reservation_id, "instanceType": instance_type}
    aws.arrange("reservation", state=state, **fields, **end)


@pytest.mark.parametrize(
    ("reservation", "expected"),
    [
        ({"days": 90}, []),
        ({"days": 3}, [("reservation-ending", "warning")]),
        ({"days": -1}, [("reservation-ended", "error")]),
        ({"state": "expired"}, [("reservation-ended", "error")]),
        ({"state": "scheduled", "days": 9}, [("reservation-not-started", "warning")]),
        ({"instance_type": "p4d.24xlarge"}, [("reservation-type", "error")]),
        (None, [("reservation-unknown", "error")]),
    ],
)
def test_each_reservation_is_judged_at_its_own_line(reserving, aws, reservation, expected):
    reserve(aws, "cr-0")
    if reservation:
        reserve(aws, "cr-1", **reservation)
    found = findings(reserving)
    assert [(finding.rule, finding.severity) for finding in found] == expected
    assert {str(finding.origin) for finding in found} <= {"modules/nodepools/defs/held.yaml:8"}


def test_reservations_that_cannot_be_read_are_not_taken_for_sound(reserving, aws):
    refusal = {"matching": "DescribeCapacityReservations", "status": 403, "body": EC2_DENIAL}
    aws.arrange("refusals", refusals=[refusal])
    assert "UnauthorizedOperation" in findings(reserving)[0].message
