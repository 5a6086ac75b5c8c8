"""Every reader of what a job needs gets a scale set whose jobs have one pod, and is right."""

import pytest

from osdc.capacity import analysis, packing
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.arc import job_needs
from osdc.model.arc.scale_sets import DEFINITION_LABEL
from osdc.model.kube.manifests import dig
from osdc.modules import pods
from osdc.modules.arc_runners import runner_pod
from osdc.sandbox import jobs
from tests.support import capacity, checking, projects, still_fleet
from tests.support.waiting import eventually

USUAL = runner_pod.runner_pod
TOLERATIONS = [pods.tolerate(names.FLEET, "m7i"), pods.tolerate(names.INSTANCE_TYPE)]


def one_pod(cpu="20"):
    """With its sidecar, it is larger than the definition of its runner says."""
    runner = {"name": "runner", "image": "runner", "resources": pods.guaranteed(cpu, "20Gi")}
    docker = {"name": "docker", "image": "docker", "resources": pods.guaranteed("2", "4Gi")}
    spec = {
        "serviceAccountName": "default",
        "priorityClassName": "arc-workflow",
        "tolerations": TOLERATIONS,
        "initContainers": [{**docker, "restartPolicy": "Always"}],
        "containers": [runner],
    }
    return {"spec": spec}


def give(monkeypatch, template):
    """Make it the template of the runner `small`. Its hook ConfigMap stays, and is unused."""

    def changed(config_map, **more):
        return template if config_map.endswith("-small") else USUAL(config_map, **more)

    monkeypatch.setattr(runner_pod, "runner_pod", changed)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project with no fleet for runner pods, which these jobs can do without."""
    give(monkeypatch, one_pod())
    capacity.write_project(tmp_path)
    checking.change(tmp_path, [("pools/c7i-runner.yaml",), ("runners/large.yaml",)])
    return tmp_path


def errors(root):
    return [finding for finding in checking.check(root) if finding.severity == "error"]


def test_check_fits_the_one_pod(root, monkeypatch):
    assert errors(root) == []
    give(monkeypatch, one_pod(cpu="100"))
    (found,) = errors(root)
    assert (found.rule, found.subject) == ("job-too-large", "small")
    assert "needs 102 CPUs" in found.message


def test_one_placeholder_holds_all_that_the_pod_asks_for(root):
    projects.edit(root, "runners/small.yaml", "vcpu: 8", "vcpu: 8\n  proactive_capacity: 3")
    bundle = projects.render(root)
    (warm,) = (d for d in bundle.of_kind("Deployment") if d["metadata"]["name"].startswith("warm"))
    spec = warm["spec"]["template"]["spec"]
    assert warm["spec"]["replicas"] == 3
    assert [c["resources"] for c in spec["containers"]] == [pods.guaranteed("22", "24Gi")]
    assert (spec["tolerations"], spec["priorityClassName"]) == (TOLERATIONS, names.JOB_PLACEHOLDER)
    assert [pod.name for pod in job_needs.read(bundle.objects)["ac-small"].pods] == ["runner pod"]


def test_the_analysis_prices_the_one_pod(root):
    setup = capacity.setup_of(root)
    (found,) = analysis.packings(setup)
    assert (found.fits[0].pods, found.obstacle) == (2, "")
    assert found.usd_per_job_hour(found.fits[0]) == capacity.JOB_NODE_PRICE / 2
    assert packing.at_peak(setup, {"small": 5}).nodes.total() == 3


@pytest.mark.parametrize(("warm", "wait"), [(0, 435), (3, 305)])
def test_a_simulated_job_waits_for_one_node_its_image_and_its_runner(root, warm, wait):
    setup = capacity.with_runners(capacity.setup_of(root), warm=warm)
    outcome = capacity.play(setup, *[(0, "small", 600)] * 3)
    tally = outcome.runners["small"]
    assert (tally.finished, tally.waits, tally.vcpu) == (3, {wait: 3}, 22)
    # The placeholders that the jobs preempt need a node of their own.
    assert outcome.peak_nodes == (3 if warm else 2)


@pytest.fixture(scope="module")
def east(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        give(patch, one_pod())
        with still_fleet.deployed(tmp_path_factory.mktemp("one-pod"), "all") as fleet:
            yield fleet


def stages(east, subject):
    code, report = east.json("why", subject)
    return code, {stage["name"]: stage["detail"] for stage in report["path"]}


def test_the_stand_in_runs_a_job_in_the_runner_pod_where_why_and_status_find_it(east):
    client, label = east.client, {"metadata": {"labels": {DEFINITION_LABEL: "small"}}}
    east.patch(kinds.SCALE_SET, "ac-small", label, names.RUNNER_NAMESPACE)
    long, short = (jobs.queue(client, ["small"], seconds) for seconds in (3600, 1))
    (job,) = jobs.wait(client, long, until_running=True, patience=30)
    assert (job.state, job.pod, job.fleet) == ("running", job.runner, "m7i")
    (done,) = jobs.wait(client, short, patience=30)
    assert done.state == "succeeded"
    assert done.finished_at - done.started_at > 0.9

    def pod_names():
        found = client.list_objects(kinds.POD, names.RUNNER_NAMESPACE)
        return [name for pod in found if (name := dig(pod, "metadata", "name")).startswith("ac-")]

    eventually(lambda: pod_names() == [job.runner])
    code, path = stages(east, "small")
    assert (code, list(path)) == (0, ["scale set", "cap", "listener", "runner pod"])
    assert "a job of ac-small fits 2 pools (m7i-12xlarge, m7i-24xlarge)" in path["runner pod"]
    assert stages(east, job.runner) == (0, {"runner pod": f"{job.pod} is Running on {job.node}"})
    (row,) = (r for r in east.json("status")[1]["runners"] if r["name"] == "ac-small")
    assert (row["running"], row["waiting"]) == (1, 0)

    client.delete(kinds.POD, job.pod, names.RUNNER_NAMESPACE)
    assert jobs.wait(client, long)[0].reason == "its runner pod was deleted"


def test_why_blames_the_definition_for_a_pod_that_is_too_large(east):
    east.patch(kinds.SCALE_SET, "ac-small", {"spec": {"template": one_pod("900")}}, "arc-runners")
    (found,) = (f for f in east.faults("why", "small") if f["rule"] == "job-too-large")
    assert found["file"].endswith("small.yaml")
