"""`test-compactor` and `compactor plan`, on a sandbox with a deployed cluster."""

import json
from functools import partial

import pytest

from osdc.agents.compactor import scope
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.modules import objects
from osdc.verify.compactor import run, scenarios, stage
from tests.support import projects
from tests.support.compactor_cluster import node_pool
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compacted") / "project"
    root = projects.copy_project(projects.SMALL, folder)
    with sandbox_in(root) as sandbox:
        result = command(sandbox, "deploy", "east", env={"OSDC_CONFIRM": "yes"})
        assert result.exit_code == 0, result.stderr
        yield sandbox


def command(sandbox, *arguments, **more):
    return projects.osdc("-C", sandbox.root, "--sandbox", *arguments, **more)


def leftovers(sandbox):
    return [
        found["name"]
        for kind in (kinds.NODE_POOL, kinds.NAMESPACE, kinds.NODE)
        for found in sandbox.client.list_metadata(kind)
        if "compactor-test" in found["name"] and "deletionTimestamp" not in found
    ]


def test_every_scenario_passes_on_the_sandbox_and_nothing_is_left(deployed):
    result = command(deployed, "test-compactor", "east", "--format", "json")
    outcomes = [row["outcome"] for row in json.loads(result.stdout)["scenarios"]]
    assert (result.exit_code, outcomes) == (0, ["passed"] * 10), result.stdout
    eventually(lambda: not leftovers(deployed))


def test_missing_rights_fail_the_test_with_the_cause_and_skip_the_rest(deployed, monkeypatch):
    def without_pods(scratch):
        scratch.client.delete(kinds.ROLE_BINDING, scope.NAME, scratch.name)
        with scratch.compactor():
            pass

    monkeypatch.setattr(scenarios, "ALL", (without_pods, scenarios.surplus))
    monkeypatch.setattr(stage, "wait_for", partial(stage.wait_for, seconds=4))
    monkeypatch.setattr(run, "_check_deployed", lambda *_: None)
    monkeypatch.setattr("osdc.agents.compactor.leaving._PATIENCE_SECONDS", 0)
    result = command(deployed, "test-compactor", "east")
    assert result.exit_code == 1
    assert "waited 4 s for a compactor to be ready" in result.stdout
    assert "it builds on without-pods" in result.stdout


def test_a_deployed_compactor_that_does_not_cycle_fails_the_test(deployed, monkeypatch, tmp_path):
    root = projects.copy_project(projects.SMALL, tmp_path / "project")
    projects.edit(root, "clusters.yaml", "node_compactor:", "node_compactor:\n    dry_run: true")
    monkeypatch.setattr(scenarios, "ALL", ())
    monkeypatch.setattr(run, "_START_SECONDS", 0)
    arguments = ("-C", root, "--kubeconfig", deployed.kubeconfig, "test-compactor", "east")
    refused = projects.osdc(*arguments, env={"OSDC_CONFIRM": "no"})
    assert refused.exit_code == 1 and "not confirmed: Launch 3 " in refused.stderr
    result = projects.osdc(*arguments, env={"OSDC_CONFIRM": "yes"})
    assert result.exit_code == 1 and "no replica holds the Lease" in result.stdout


def test_a_cluster_without_a_managed_pool_is_refused(deployed):
    with pytest.raises(stage.OsdcError, match="deploy `nodepools` first"):
        stage.smallest_pool(deployed.client, "acme.io/none")


def test_the_plan_says_what_would_change_and_why_and_writes_nothing(deployed, tmp_path):
    assert "manages no node" in command(deployed, "compactor", "plan", "east").stdout

    # Under a label of its own, the pool is hidden from the compactor that runs.
    root = projects.copy_project(projects.SMALL, tmp_path / "project")
    block = "node_compactor:\n    nodepool_label: acme.io/ours\n    dry_run: true"
    projects.edit(root, "clusters.yaml", "node_compactor:", block)
    arguments = ("-C", root, "--kubeconfig", deployed.kubeconfig, "compactor", "plan", "east")
    deployed.client.apply(node_pool("ours", {"acme.io/ours": "true"}))
    for name in "abcde":
        status = {"allocatable": {"cpu": "4", "memory": "8Gi"}}
        labels = {names.NODE_POOL: "ours"}
        deployed.client.create(objects.manifest("v1", "Node", name, labels=labels, status=status))
    young = projects.osdc(*arguments)
    assert "it is younger than 15m" in young.stdout and "Nothing to change." in young.stdout
    assert "is in a dry run" in young.stderr

    projects.edit(root, "clusters.yaml", "dry_run: true", "min_node_age_seconds: 0")
    report = json.loads(projects.osdc(*arguments, "--format", "json").stdout)
    assert [(d["node"], d["action"]) for d in report["decisions"]] == [
        ("a", "close"),
        ("b", "close"),
    ]
    assert [(kept["node"], kept["cause"]) for kept in report["kept"]] == [
        (n, "spare") for n in "cde"
    ]
    assert report["fleets"][0]["surplus"] == 4
    assert not deployed.client.get(kinds.NODE, "a")["spec"].get("taints")


def test_a_scenario_that_finds_other_nodes_than_it_expected_names_both():
    with pytest.raises(stage.Failed, match="closed nodes: a, b, but expected none"):
        scenarios._expect("closed nodes", {"b", "a"}, set())


def test_a_cluster_without_karpenter_or_a_compactor_is_told_so(deployed):
    """The last test of the file, since it takes both away."""
    deployed.client.delete(kinds.DEPLOYMENT, scope.NAME, scope.NAMESPACE)
    assert "east has no compactor" in command(deployed, "test-compactor", "east").stderr
    deployed.client.delete(kinds.CRD, "nodepools.karpenter.sh")
    eventually(lambda: "no NodePools" in command(deployed, "compactor", "plan", "east").stderr)
