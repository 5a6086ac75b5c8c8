"""`remove-module` on a real API server where nothing clears a finalizer."""

import pytest

from osdc.cli import terminal
from osdc.clients import programs
from osdc.clients.kube import kinds
from osdc.cluster import target as targets
from osdc.model import names
from osdc.modules import objects
from osdc.operate import module_removal
from tests.support import projects, still_fleet
from tests.support.still_fleet import RUNNERS, YES

MODULES = "karpenter, arc, git-cache, nodepools, bin-pack-scheduler, arc-runners"


@pytest.fixture(scope="module")
def still_cluster(tmp_path_factory):
    with still_fleet.deployed(tmp_path_factory.mktemp("removal"), modules=MODULES) as cluster:
        yield cluster


def refusal(east, module):
    result = east.osdc("remove-module", module, env=YES)
    assert result.exit_code == 1
    return result.stderr


def own(east, manifest, module="leftover"):
    manifest["metadata"].setdefault("labels", {})[names.MODULE] = module
    return east.create(manifest)


@pytest.mark.parametrize(
    ("module", "causes"),
    [
        ("arc", ["the module arc-runners needs it", "AutoscalingRunnerSet objects"]),
        ("karpenter", ["the module nodepools needs it", "NodePool objects"]),
        ("nodepools", ["only its pools can run the scale sets ac-a100"]),
        ("git-cache", ["it clears the startup taint", "the pool m7i-12xlarge"]),
        ("node-init", ["part of every cluster"]),
        ("nodepool", ["did you mean nodepools?"]),
    ],
)
def test_a_module_that_something_depends_on_is_refused(east, module, causes):
    text = refusal(east, module)
    assert [cause for cause in causes if cause not in text] == []
    assert east.faults("doctor") == []


def test_the_scheduler_of_live_job_templates_is_refused(east):
    template = {"data": {names.JOB_TEMPLATE_FILE: "spec:\n  schedulerName: bin-pack-scheduler\n"}}
    east.patch(kinds.CONFIG_MAP, "arc-runner-hook-small", template, RUNNERS)
    assert "it schedules job pods" in refusal(east, "bin-pack-scheduler")


def test_a_preview_or_a_no_deletes_nothing(east):
    preview = east.osdc("remove-module", "arc-runners", "--dry-run")
    assert "AutoscalingRunnerSet arc-runners/ac-small: delete" in preview.stdout
    declined = east.osdc("remove-module", "arc-runners", env={"OSDC_CONFIRM": "no"})
    assert declined.exit_code == 1
    assert "still listed" in declined.stderr
    assert len(east.caps()) == 3


def test_a_definition_that_moved_stays_with_its_new_module(east, tmp_path):
    moved = east.root / "modules/arc-runners-gpu/defs/a100.yaml"
    projects.create(
        east.root, str(moved), (east.root / "modules/arc-runners/defs/a100.yaml").read_text()
    )
    east.edit("clusters.yaml", " arc-runners]", " arc-runners-gpu]")
    preview = east.osdc("remove-module", "arc-runners", "--dry-run").stdout
    assert ("ac-small" in preview, "a100" in preview) == (True, False)


def test_what_a_stuck_object_needs_stays_and_a_second_run_finishes(east):
    scale_set = {**east.scale_set(), "metadata": {"name": "old", "namespace": RUNNERS}}
    scale_set["metadata"]["finalizers"] = ["autoscalingrunnerset.actions.github.com/finalizer"]
    own(east, scale_set)
    own(east, objects.config_map("needed", RUNNERS, {}))
    east.create(objects.config_map("unrelated", RUNNERS, {}))
    result = east.osdc("remove-module", "leftover", "--timeout", "0", env=YES)
    assert (result.exit_code, "still being deleted" in result.stderr) == (1, True)
    assert east.client.get(kinds.CONFIG_MAP, "needed", RUNNERS)
    east.delete(kinds.SCALE_SET, "old", RUNNERS)
    assert east.osdc("remove-module", "leftover", env=YES).exit_code == 0
    assert not east.client.get(kinds.CONFIG_MAP, "needed", RUNNERS)
    assert east.client.get(kinds.CONFIG_MAP, "unrelated", RUNNERS)


def test_a_runner_that_helm_installed_goes_with_its_release(east, tmp_path):
    projects.create(tmp_path, "Chart.yaml", "apiVersion: v2\nname: runner\nversion: 1.0.0\n")
    projects.create(
        tmp_path,
        "templates/set.yaml",
        "apiVersion: actions.github.com/v1alpha1\nkind: AutoscalingRunnerSet\n"
        "metadata: {name: old}\nspec: {maxRunners: 1}\n",
    )
    install = ("install", "arc-old", str(tmp_path), "-n", RUNNERS, "--disable-openapi-validation")
    programs.run("helm", install, timeout=120, env={"KUBECONFIG": str(east.sandbox.kubeconfig)})
    own(east, objects.config_map("arc-runner-hook-old", RUNNERS, {}))
    code, report = east.json("remove-module", "leftover", env=YES)
    order = [result["kind"] for result in report["results"]]
    assert (code, order) == (0, ["AutoscalingRunnerSet", "Helm release", "ConfigMap"])
    assert east.client.list_metadata(kinds.SECRET, RUNNERS, labels="owner=helm") == []


def test_on_eks_the_root_of_an_unlisted_module_is_destroyed_too(east, aws, monkeypatch):
    monkeypatch.setenv("OSDC_CONFIRM", "yes")
    projects.create(east.root, "modules/mine/terraform/main.tf", "")
    bucket = {"LocationConstraint": "us-west-2"}
    aws.client("s3", "us-west-2").create_bucket(
        Bucket="acme-tfstate-east", CreateBucketConfiguration=bucket
    )
    assert "Skipped: the OpenTofu root" in east.osdc("remove-module", "mine").stderr
    outcome = module_removal.remove_module(
        east.target(targets.Eks), east.project(), "mine", terminal.confirm, timeout=1
    )
    assert [tuple(r) for r in outcome.results] == [
        ("OpenTofu root", "mine", "unchanged", "it holds nothing")
    ]


def test_what_outlives_a_module_is_said_before_the_question(east):
    own(east, objects.config_map("index", "default", {}), "pypi-cache")
    result = east.osdc("remove-module", "pypi-cache", env=YES)
    assert result.exit_code == 0
    assert "refills its wheels" in result.stderr


def test_a_module_that_no_longer_renders_is_still_removed(east):
    projects.create(
        east.root, "modules/torn/kubernetes/kustomization.yaml", "resources: [gone.yaml]"
    )
    own(east, objects.config_map("torn", "default", {}), "torn")
    result = east.osdc("remove-module", "torn", env=YES)
    assert (result.exit_code, "no longer renders" in result.stderr) == (0, True)
    assert not east.client.get(kinds.CONFIG_MAP, "torn", "default")
