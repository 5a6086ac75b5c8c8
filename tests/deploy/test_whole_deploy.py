"""From an empty account to scale sets: real OpenTofu on moto, real Helm and a real registry."""

import base64
import json
import platform
import re
import subprocess
import sys
import tarfile

import pytest

from osdc.clients import agent_layer, crane, paths
from osdc.clients.kube import kinds
from osdc.cluster import audit
from osdc.deploy import releases
from osdc.model.errors import OsdcError
from osdc.model.instances import MACHINES
from osdc.model.kube.manifests import pod_template
from osdc.modules import objects, registry
from osdc.modules.artifacts import steps as artifacts
from osdc.modules.harbor import registries
from osdc.modules.harbor import steps as harbor_steps
from tests.support import projects
from tests.support.charts import write_chart
from tests.support.everything import enable_everything
from tests.support.harbor_server import MockHarbor
from tests.support.http_server import serving

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
CHARTS = ("harbor", "karpenter-crd", "karpenter", "gha-runner-scale-set-controller")
WHEELS = paths.cache_dir() / "test-wheels"


@pytest.fixture
def harbor():
    mock = MockHarbor()
    with serving(mock) as mock.url:
        yield mock


@pytest.fixture
def project(small_project, image_registry, harbor, monkeypatch):
    if not WHEELS.exists():
        projects.missing("run scripts/prepare_tests.py")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(WHEELS))
    monkeypatch.setenv("OSDC_ROLLOUT_TIMEOUT_SECS", "0")
    monkeypatch.setenv("ARC_LISTENER_CHECK_TIMEOUT", "0")
    monkeypatch.setattr(harbor_steps, "BASE_NODE_SECONDS", 0)
    monkeypatch.setattr(releases, "RETRY_PAUSE_SECONDS", 0)
    host = image_registry.host
    sources = {
        "chart_sources": {
            name: str(write_chart(small_project / "charts" / name)) for name in CHARTS
        },
        "registry": host,
        "harbor_url": harbor.url,
        "agent_base_image": f"{host}/python:slim",
        "agent_python_version": PYTHON,
        "harbor_image_source": f"{host}/up",
        "runner_image_mirror": f"{host}/runner",
    }
    projects.edit(
        small_project,
        "clusters.yaml",
        '    runner_image_tag: "2.334.0"\n',
        f"  artifacts: {json.dumps(sources)}\n",
    )
    return small_project


def service(name, **spec):
    return objects.service(name, "kube-system", {"k8s-app": name}, [{"port": 53}], **spec)


def test_each_step_that_fails_is_named_and_audited_and_a_rerun_completes(
    project, run, cluster, aws, image_registry, github_server, harbor
):
    client = cluster.client

    def fails(module, message):
        """Deploy one module, which spares a plan of the base, or everything."""
        arguments = ("deploy-module", "west", module) if module else ("deploy", "west")
        assert message in run(*arguments, "--infrastructure", code=1).stderr
        subject = f"deploy-module-{module}" if module else "deploy"
        assert [s.finish["status"] for s in audit.subjects(client) if s.name == subject] == [
            "failed"
        ]

    assert "osdc bootstrap west" in run("deploy", "west", "--infrastructure", code=1).stderr
    run("bootstrap", "west")
    github_server.release("actions/runner", "v2.400.0")
    runner_digest = image_registry.push("runner:2.400.0")
    assert "osdc github-secret west" in run("deploy", "west", "--infrastructure", code=1).stderr
    assert audit.subjects(client) == []
    cluster.namespace("arc-runners")
    client.apply(
        objects.manifest(
            "v1", "Secret", "acme-app-west", "arc-runners", stringData={"github_token": "t"}
        )
    )
    client.apply(service("kube-dns", ipFamilies=["IPv6"]))

    fails("karpenter", "karpenter: OpenTofu root karpenter failed")
    fails("", "artifacts: step agent image failed")
    image_registry.push_for_both_architectures("python:slim")
    fails("harbor", "harbor: step mirror-images failed")
    for name in registries.BOOTSTRAP_IMAGES:
        image_registry.push(f"up/{name}:{registries.IMAGE_TAG}")
    fails("harbor", "harbor: step wait-for-base-nodes failed")
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    client.create(
        objects.manifest("v1", "Node", "base", labels={"role": "base-infrastructure"}, status=ready)
    )
    broken = projects.create(project, "charts/harbor/values.yaml", "broken: true\n")
    fails("harbor", "harbor: Helm release harbor failed")
    broken.unlink()
    harbor.password = "someone else's"
    fails("harbor", "harbor: step configure-projects failed")
    harbor.password = "Harbor12345"
    fails("node-compactor", "needs agent-image, which is not known yet")

    result = run("deploy", "west", "--infrastructure")
    order = [
        "step agent image",
        "step mirror-images",
        "release harbor",
        "step configure-projects",
        "node-compactor: wrote",
        "release karpenter-crd",
        "release arc",
        "nodepools: wrote",
        "arc-runners: wrote",
    ]
    assert sorted(order, key=result.stderr.index) == order
    assert "Skipped" not in result.stderr
    assert {
        s.finish["status"] for s in audit.subjects(client) if not s.name.startswith("deploy-module")
    } == {"completed"}
    values = json.loads(
        client.get(kinds.CONFIG_MAP, "karpenter-values", "karpenter")["data"]["values"]
    )
    assert values["settings"]["interruptionQueue"] == "acme-ci-west-karpenter"
    assert runner_digest in str(client.get(kinds.SCALE_SET, "ac-small", "arc-runners")["spec"])
    assert len(harbor.projects) == 7
    s3_secret = client.get(kinds.SECRET, registries.S3_SECRET, registries.NAMESPACE)["data"]
    stored = json.dumps(client.list_objects(kinds.CONFIG_MAP)) + result.output
    assert base64.b64decode(s3_secret["REGISTRY_STORAGE_S3_SECRETKEY"]).decode() not in stored

    again = run("deploy-module", "west", "artifacts", "--infrastructure").stderr
    assert "Building" not in again
    projects.edit(project, "clusters.yaml", "  arc:\n", "  arc:\n    log_level: debug\n")
    assert (
        "~ HelmRelease arc-systems/arc"
        in run("deploy-module", "west", "arc", "--infrastructure").stderr
    )

    image = client.get(kinds.DEPLOYMENT, "node-compactor", "kube-system")["spec"]["template"][
        "spec"
    ]["containers"][0]["image"]
    assert_agents_start_from(image, image_registry, project)


def assert_agents_start_from(image, image_registry, scratch):
    for arch, machine in MACHINES.items():
        image_registry.crane(
            "export", f"--platform=linux/{arch}", image, scratch / f"{machine}.tar"
        )
        with tarfile.open(scratch / f"{machine}.tar") as layers:
            assert any(name.endswith(f"{machine}-linux-gnu.so") for name in layers.getnames())
    (scratch / "image").mkdir()
    subprocess.run(
        ["tar", "-xf", scratch / f"{platform.machine()}.tar", "-C", scratch / "image"], check=True
    )
    site = scratch / f"image/usr/local/lib/python{PYTHON}/site-packages"
    everything = projects.render(
        enable_everything(projects.copy_project(projects.SMALL, scratch / "all"))
    )
    pods = [template["spec"] for template in map(pod_template, everything.objects) if template]
    containers = [c for pod in pods for c in (*pod.get("initContainers", ()), *pod["containers"])]
    entry_points = {
        tuple(c["command"][1:]) for c in containers if c["image"].endswith("agent-image")
    }
    assert len(entry_points) >= 4
    for entry_point in entry_points:
        # With no settings and no cluster each one stops at once, but only after its imports.
        env = {
            "PYTHONPATH": str(site),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        }
        started = subprocess.run(
            [sys.executable, "-S", *entry_point],
            env=env,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert started.returncode in (1, 2), started
        assert not re.search("Traceback|No module named|unexpected", started.stderr), started


def test_a_cluster_that_does_not_exist_starts_with_the_base_root(small_project, aws):
    assert projects.osdc("-C", small_project, "bootstrap", "west").exit_code == 0
    module = projects.osdc("-C", small_project, "deploy-module", "west", "arc")
    assert (module.exit_code, "Starting with" in module.stderr) == (1, False)
    declined = projects.osdc("-C", small_project, "deploy-base", "west", env={"OSDC_CONFIRM": "no"})
    assert "eks: OpenTofu root base failed: not confirmed" in declined.stderr
    assert aws.client("eks", "us-west-2").list_clusters()["clusters"] == []


def test_ecr_gets_its_repository_and_crane_a_private_login(
    small_project, aws, tmp_path, monkeypatch
):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"credsStore": "absent"}')
    with artifacts.own_registry(registry.load_project(small_project).cluster("west")) as own:
        assert own.repository("osdc/agent") == f"{own.host}/osdc/agent"
        assert json.loads(own.crane._run("auth", "get", own.host))["Username"] == "AWS"
    assert len(aws.client("ecr", "us-west-2").describe_repositories()["repositories"]) == 1
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(OsdcError, match="not valid JSON"), crane.logged_in("h", "u", "p"):
        pass


def test_a_dependency_that_pip_cannot_fetch_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(OsdcError, match="pip could not fetch"):
        agent_layer.build("arm64", PYTHON, tmp_path / "layer.tar")
