import csv

import pytest

from osdc.model import instances
from osdc.model.arc import chart
from osdc.model.karpenter import allocatable, pools
from osdc.model.karpenter.allocatable import MemoryModel
from osdc.model.karpenter.budgets import Budget
from osdc.model.kube import quantities
from osdc.model.kube.quantities import GI, MI
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape
from tests.support import projects


def test_karpenters_allocatable_is_reproduced_for_every_instance_type():
    with projects.shared("data", "ec2-instance-types.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) == 1363
    for row in rows:
        instance = instances.catalogue()[row["type"]]
        room = allocatable.allocatable(instance, allocatable.estimated_memory(instance, 0.075))
        assert room.cpu == int(row["karpenter_allocatable_cpu_m"]), row
        assert room.memory == quantities.units(row["karpenter_allocatable_memory"]), row


def test_a_measured_size_replaces_the_assumed_one():
    instance = instances.catalogue()["m7i.12xlarge"]
    assert MemoryModel().real(instance) == 186187 * MI
    assert MemoryModel(measured={instance.name: 5}).real(instance) == 5
    assert instances.list_prices()[instance.name] == 2.4192


@pytest.mark.parametrize(
    ("budget", "nodes", "allowed"),
    [("20%", 1, 1), ("20%", 6, 2), ("20%", 5, 1), ("0%", 9, 0), ("3", 9, 3)],
)
def test_budgets_round_up(budget, nodes, allowed):
    assert Budget(budget).allows(nodes) == allowed


def test_an_offer_is_the_smaller_figure_less_the_daemon_sets(small_project):
    bundle = projects.render(small_project)
    offerings = {offer.pool.name: offer for offer in bundle.offerings}
    cpu, gpu = offerings["m7i-12xlarge"], offerings["p4d-24xlarge"]
    assert cpu.estimate.memory < cpu.node.allocatable.memory
    assert cpu.free.memory == cpu.estimate.memory - cpu.overhead.memory
    assert cpu.node.allocatable.disk == 854 * GI
    assert gpu.node.allocatable.disk == 7200 * 10**9 - GI
    assert (gpu.free.gpu, gpu.pool.topology_policy, gpu.instance.numa_cells) == (
        8,
        "single-numa-node",
        2,
    )
    assert gpu.overhead.pods == cpu.overhead.pods + 1
    assert (cpu.pool.fleet, cpu.pool.budgets) == ("m7i", (Budget("20%"),))
    anywhere = PodShape.parse({"tolerations": [{"operator": "Exists"}]})
    assert cpu.why_not(anywhere._replace(requests=cpu.free)) is None
    assert (
        cpu.why_not(anywhere._replace(requests=cpu.free.plus(Resources(memory=1)))).cause
        == "memory"
    )


def test_a_pool_launches_only_what_its_requirements_allow():
    def pool(*requirements):
        template = {"spec": {"requirements": list(requirements), "nodeClassRef": {"name": "c"}}}
        return {"kind": "NodePool", "metadata": {"name": "p"}, "spec": {"template": template}}

    node_class = {"kind": "EC2NodeClass", "metadata": {"name": "c"}}
    family = {
        "key": "karpenter.k8s.aws/instance-family",
        "operator": "In",
        "values": ["p4d", "p4de"],
    }
    arm = {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}
    parsed = pools.read([pool(family)], [node_class])["p"]
    assert [i.name for i in parsed.instance_types] == ["p4d.24xlarge", "p4de.24xlarge"]
    assert (parsed.budgets, parsed.root_volume) == ((Budget("10%"),), 20 * GI)
    assert pools.read([pool(family, arm)], [node_class])["p"].instance_types == ()
    assert (parsed.has_class, pools.read([pool(family)], [])["p"].has_class) == (True, False)


@pytest.mark.parametrize(
    ("scale_set", "controller", "kept"),
    [
        ("0.14.1", "0.14.2-fork.1", True),
        ("0.14.1", "0.13.1", False),
        ("v0.14.1", "0.14.1", False),
        ("", "0.14.1", False),
        ("0.1.0", "canary-ab", True),
    ],
)
def test_arcs_version_rule(scale_set, controller, kept):
    assert chart.versions_agree(scale_set, controller) is kept


def test_only_a_repository_has_no_runner_groups():
    urls = ["https://github.com/a/b", "https://github.com/a/", "https://github.com/enterprises/a"]
    assert [chart.is_repository_url(url) for url in urls] == [True, False, False]
