"""Matching a foreign state to our addresses. `test_life_of_a_cluster` applies the imports."""

import json

import pytest

from osdc.aws import imports, roots, state, takeover
from osdc.aws.state import State
from osdc.clients.tofu import Tofu
from osdc.model.errors import OsdcError
from osdc.project import tofu_roots
from tests.support.infrastructure import document, put_state, root_named, set_base, with_caches

CORE = (
    ("aws_eks_cluster", {"id": "acme-ci-east", "name": "acme-ci-east"}),
    ("aws_vpc", {"id": "vpc-1"}),
    ("aws_kms_key", {"id": "key-1"}),
    ("aws_s3_bucket", {"id": "acme-ci-east-harbor-registry"}),
)


def matches(folder, name, *resources):
    root = root_named(folder, name)[2]
    found = imports.match(root, State(b"", document(*resources)))
    assert {address.partition("[")[0] for address in found.ids} <= tofu_roots.declared(
        root, "resource"
    )
    return found


def subnet(name, zone, role):
    tags = {f"kubernetes.io/role/{role}": "1"}
    return "aws_subnet", {"id": name, "availability_zone": zone, "tags": tags}


def association(subnet_id, table):
    return "aws_route_table_association", {"subnet_id": subnet_id, "route_table_id": table}


def test_a_table_that_zones_share_goes_to_the_first_with_its_inline_routes(small_project):
    set_base(small_project, "single_nat_gateway: true", "nat_gateway_addresses: 2")
    gateway = {"id": "nat-1", "subnet_id": "pub", "allocation_id": "e9"}
    found = matches(
        small_project,
        "base",
        *CORE,
        subnet("two", "b", "internal-elb"),
        subnet("one", "a", "internal-elb"),
        subnet("pub", "a", "elb"),
        association("one", "rtb-1"),
        association("two", "rtb-1"),
        ("aws_route_table", {"id": "rtb-1", "route": [{"cidr_block": "0.0.0.0/0"}]}),
        ("aws_nat_gateway", {**gateway, "secondary_allocation_ids": ["e2", "e1"]}),
        *(("aws_eip", {"id": name}) for name in ("e1", "e2", "e9")),
    )
    assert {to: id_ for to, id_ in found.ids.items() if "route" in to or "eip" in to} == {
        'aws_route_table.private["a"]': "rtb-1",
        'aws_route.private_ipv4["a"]': "rtb-1_0.0.0.0/0",
        'aws_route_table_association.private["a"]': "one/rtb-1",
        'aws_route_table_association.private["b"]': "two/rtb-1",
        'aws_eip.nat["a-0"]': "e9",
        'aws_eip.nat["a-1"]': "e1",
    }
    assert [resource.attributes["id"] for resource in found.unmatched] == ["e2"]


def test_the_caches_keep_their_data(small_project):
    with_caches(small_project)
    models = matches(small_project, "hf-cache", ("aws_s3_bucket", {"id": "named-otherwise"}))
    assert models.ids == {"aws_s3_bucket.cache": "named-otherwise"}, "a new name is a replacement"
    wheels = matches(
        small_project,
        "pypi-cache",
        ("aws_efs_file_system", {"id": "fs-1"}),
        ("aws_efs_mount_target", {"id": "fsmt-1", "subnet_id": "subnet-1"}),
        ("aws_iam_role", {"id": "syncer", "name": "acme-ci-east-pypi-wheel-syncer-role"}),
    )
    assert wheels.ids == {
        "aws_efs_file_system.wheels": "fs-1",
        'aws_efs_mount_target.wheels["subnet-1"]': "fsmt-1",
        "aws_iam_role.wheel_syncer": "syncer",
    }


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        (CORE[1:], "no aws_eks_cluster with name acme-ci-east"),
        ((*CORE, ("aws_kms_key", {"id": "key-2"})), "could each be aws_kms_key.secrets"),
    ],
)
def test_a_state_that_cannot_be_matched_safely_is_refused(small_project, resources, cause):
    with pytest.raises(OsdcError, match=cause):
        matches(small_project, "base", *resources)


def test_our_own_state_is_known_even_without_outputs(small_project):
    root = root_named(small_project, "base")[2]
    half_made = document(("aws_vpc", {}))
    assert takeover.is_needed(root, State(b"", half_made))
    half_made["resources"][0].update(module="", name="this")
    assert not takeover.is_needed(root, State(b"", half_made))
    with pytest.raises(OsdcError, match="newer osdc"):
        takeover.is_needed(root, State(b"", document(osdc_layout=2)))


def test_a_plan_is_made_against_a_new_state_and_names_what_stays_behind(
    small_project, tmp_path, capsys
):
    foreign = document(
        *CORE, ("aws_launch_template", {"id": "lt-1"}), ("aws_vpc_endpoint", {"id": "vpce-1"})
    )
    root = root_named(small_project, "base")[2]
    with takeover.prepared(root, State(b"", foreign), Tofu(tmp_path, tmp_path)):
        assert '"local"' in (tmp_path / "osdc_override.tf.json").read_text()
        assert 'to = aws_vpc.this\n  id = "vpc-1"' in (tmp_path / "imports.tf").read_text()
        inherited = json.loads((tmp_path / "inherited.auto.tfvars.json").read_text())
    assert inherited == {"instance_type_on_node_group": True}
    assert "module.theirs.aws_vpc_endpoint.r5" in capsys.readouterr().err


def test_a_state_that_changed_or_is_locked_since_the_plan_is_left_alone(bootstrapped, tmp_path):
    _, cluster, root = root_named(bootstrapped, "base")
    put_state(cluster, "base", document(*CORE))
    planned, tofu = state.read(cluster, "base"), Tofu(tmp_path, tmp_path)
    with takeover.prepared(root, planned, tofu):
        with (
            tofu_roots.store_of(cluster).locked(tofu_roots.key_of(cluster, "base"), "apply"),
            pytest.raises(OsdcError, match="is in use"),
        ):
            takeover.apply(cluster, root, planned, tofu)
        put_state(cluster, "base", document(*CORE, moved=1))
        with pytest.raises(OsdcError, match="changed after the plan"):
            takeover.apply(cluster, root, planned, tofu)
    assert state.read(cluster, "base").output("moved") == 1


def test_a_foreign_state_is_never_destroyed(bootstrapped):
    arguments = root_named(bootstrapped, "base")
    put_state(arguments[1], "base", document(*CORE))
    with pytest.raises(OsdcError, match="take it over first"):
        roots.destroy_root(*arguments)
