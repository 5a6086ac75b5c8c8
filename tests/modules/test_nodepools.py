"""What the real fleet, and so the parity test, does not use."""

import email

import pytest

from osdc.model.findings import FindingsError
from tests.support import checking, projects
from tests.support.projects import find, render

R7G = "pools/r7g.yaml"


def with_entry_keys(root, *lines):
    projects.edit(root, R7G, "weight:", "".join(f"{line}\n      " for line in lines) + "weight:")


def test_a_single_pool_takes_its_architecture_fleet_and_disk_from_its_other_keys(small_project):
    text = "nodepool: {name: one, instance_type: m8g.4xlarge, max_pods_per_node: 3, disk_size: 50}"
    projects.create(small_project, "pools/one.yaml", text)
    (offer,) = (offer for offer in render(small_project).offerings if offer.pool.name == "one")
    assert (offer.pool.fleet, offer.instance.arch) == ("m8g", "arm64")
    assert offer.pool.root_volume == 250 * 2**30


def test_a_file_may_hold_several_fleets(small_project):
    entry = "arch: amd64, instances: [{type: c6i.large, weight: 1, node_disk_size: 50}]"
    text = f"fleets:\n  - {{name: a, {entry}}}\n  - {{name: b, {entry}}}\n"
    projects.create(small_project, "pools/two.yaml", text)
    assert {"a-large", "b-large"} <= {offer.pool.name for offer in render(small_project).offerings}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("fleet: {name: a, arch: amd64}", "has no instance types"),
        ("fleets: []", "no pool is defined"),
        (
            "nodepool: {name: a, instance_type: c6i.large}\nfleet: {name: b, arch: amd64, "
            "release: [{type: c6i.large, weight: 1, node_disk_size: 50}]}",
            "both fleet and nodepool",
        ),
    ],
)
def test_a_file_needs_exactly_one_form_with_a_pool(text, says, small_project):
    (finding,) = checking.findings_from(small_project, ("pools/x.yaml", text))
    assert says in finding.message


def test_a_pinned_ami_reaches_cpu_and_gpu_pools(small_project):
    pin = "  nodepools:\n    ami_version: v20260318\n"
    projects.edit(small_project, "clusters.yaml", "  nodepools:\n", pin)
    bundle = render(small_project)
    assert [
        find(bundle, "EC2NodeClass", name)["spec"]["amiSelectorTerms"]
        for name in ("r7g-16xlarge", "p4d-24xlarge")
    ] == [
        [{"alias": "al2023@v20260318"}],
        [{"name": "amazon-eks-node-al2023-x86_64-nvidia-1.35-v20260318"}],
    ]


def test_without_the_compactor_karpenter_repacks_cpu_pools_and_leaves_gpu_pools(small_project):
    projects.edit(small_project, "clusters.yaml", "enabled: true", "enabled: false")
    with_entry_keys(small_project, "node_compactor: true", "extra_labels: {acme.io/team: 7}")
    pools = {offer.pool.fleet: offer.pool for offer in render(small_project).offerings}
    assert [
        (pools[f].consolidation_policy, *(b.nodes for b in pools[f].budgets))
        for f in ("m7i", "p4d", "r7g")
    ] == [
        ("WhenEmptyOrUnderutilized", "20%"),
        ("WhenEmptyOrUnderutilized", "0"),
        ("WhenEmpty", "20%"),
    ]
    assert pools["r7g"].labels["acme.io/team"] == "7"


def test_pools_opt_in_by_the_label_that_the_compactor_looks_for(small_project):
    projects.edit(small_project, "clusters.yaml", "enabled: true", "nodepool_label: acme.io/pack")
    labels = find(render(small_project), "NodePool", "r7g-16xlarge")["metadata"]["labels"]
    assert labels["acme.io/pack"] == "true"


def test_a_boot_script_stays_one_part_with_unix_line_ends_whatever_it_holds(small_project):
    script = "#!/bin/sh\necho {policy} ${HOME}\n--==BOUNDARY==\n--==BOUNDARY==--\necho last\n"
    projects.create(small_project, "modules/nodepools/boot.sh", script.replace("\n", "\r\n"))
    with_entry_keys(small_project, "user_data_script: boot.sh")
    user_data = find(render(small_project), "EC2NodeClass", "r7g-16xlarge")["spec"]["userData"]
    _, part = email.message_from_string(user_data).get_payload()
    assert part.get_payload() == script


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("../../clusters.yaml", "outside the modules folder"),
        ("link.sh", "outside the modules folder"),
        ("defs", "does not exist"),
        ("x" * 999, "does not exist"),
    ],
    ids=lambda text: text[:20],
)
def test_a_boot_script_must_be_a_file_among_the_modules(script, says, small_project):
    (small_project / "modules/nodepools/link.sh").symlink_to(small_project / "clusters.yaml")
    with_entry_keys(small_project, f"user_data_script: {script}")
    with pytest.raises(FindingsError, match=says):
        render(small_project)
