"""What the four caches add to pools and job pods, and what they refuse."""

import pytest
import yaml

from osdc.model import names
from osdc.model.kube import scheduling
from osdc.model.kube.scheduling import PodShape
from osdc.modules import registry
from tests.support.everything import enable_everything, everything_bundle
from tests.support.projects import edit, env_of, find, render

CACHES = ["hf-cache", "git-cache", "pypi-cache", "cache-enforcer"]


def test_every_node_runs_one_remover_for_each_cache_taint_that_it_has_and_no_other(small_project):
    release = "  release:\n    - {type: m7i.12xlarge, weight: 100, node_disk_size: 950}\n"
    edit(small_project, "pools/m7i.yaml", "  instances:\n", f"{release}  instances:\n")
    bundle = render(enable_everything(small_project))
    daemons = [
        (template["metadata"]["annotations"][names.CLEARS_TAINT], PodShape.parse(template["spec"]))
        for module in bundle.select(CACHES)
        for template in (o["spec"]["template"] for o in module.objects if o["kind"] == "DaemonSet")
    ]
    cache_taints = {taint for taint, _ in daemons}
    found = {}
    for offer in bundle.offerings:
        carried = sorted(cache_taints.intersection(t.key for t in offer.pool.startup_taints))
        assert carried == sorted(
            t for t, pod in daemons if not scheduling.mismatch(pod, offer.node)
        )
        found[offer.pool.name] = [taint.rpartition("/")[2] for taint in carried]
    assert found["p4d-24xlarge"] == ["git-cache-not-ready", "cache-enforcer", "hf-cache"]
    assert found["m7i-12xlarge-release"] == ["git-cache-not-ready", "hf-cache"]
    assert found["buildkit-arm64"] == ["git-cache-not-ready"]
    assert found["pypi-cache"] == []


def test_jobs_are_told_where_each_cache_is_and_cannot_write_to_one(tmp_path):
    bundle = everything_bundle(tmp_path, hf_cache={"bucket_prefix": "acme-models-"})
    template = find(bundle, "ConfigMap", "arc-runner-hook-small")["data"]["job-pod.yaml"]
    (job,) = yaml.safe_load(template)["spec"]["containers"]
    expected = {
        "HF_CACHE_S3_BUCKET": "acme-models-east",
        "CHECKOUT_GIT_CACHE_DIR": "/opt/git-cache/acme",
        "UV_INDEX": "http://pypi-cache-cpu.pypi-cache.svc.cluster.local:8080/whl/cpu/",
    }
    assert env_of(job).items() >= expected.items()
    read_only = {mount["mountPath"] for mount in job["volumeMounts"] if mount.get("readOnly")}
    assert read_only == {"/mnt/hf_cache", "/opt/git-cache"}


@pytest.mark.parametrize("instance_type", ["r5d.12xlarge", "m7g.4xlarge"])
def test_a_package_cache_node_holds_one_pod_of_every_index(tmp_path, instance_type):
    bundle = everything_bundle(tmp_path, pypi_cache={"instance_type": instance_type})
    (offer,) = (offer for offer in bundle.offerings if offer.pool.name == "pypi-cache")
    for slug in ("cpu", "cu126", "cu128", "cu130"):
        deployment = find(bundle, "Deployment", f"pypi-cache-{slug}")
        pod = PodShape.parse(deployment["spec"]["template"]["spec"])
        assert offer.why_not(pod) is None
        assert pod.requests.copies_in(offer.free) >= 4


def test_a_package_cache_needs_no_bucket_and_no_extra_index(tmp_path):
    bare = {"wheel_bucket": None, "extra_index_url": None, "python_versions": None, "replicas": 1}
    address = {"index_url": "https://mirror.example.org/python/simple/"}
    bundle = everything_bundle(tmp_path, pypi_cache=bare | address)
    (module,) = bundle.select(["pypi-cache"])
    assert "ServiceAccount" not in {manifest["kind"] for manifest in module.objects}
    config = find(bundle, "ConfigMap", "pypi-cache-nginx-config")["data"]["nginx.conf"]
    assert "https://mirror.example.org/python/simple/$project/" in config
    assert "minAvailable" not in find(bundle, "PodDisruptionBudget", "pypi-cache-cpu")["spec"]


@pytest.mark.parametrize(
    ("block", "values", "words"),
    [
        ("pypi_cache", {"index_url": None}, "pypi_cache.index_url is required"),
        ("pypi_cache", {"python_versions": []}, "pypi_cache.python_versions is required"),
        ("pypi_cache", {"files_url": "https://a.org/x; deny all"}, "is not valid"),
        ("pypi_cache", {"index_url": "https://a.org/?token=1"}, "is not valid"),
        ("pypi_cache", {"instance_type": "m7i.large"}, "too small for pypi-cache's 4 indexes"),
        ("git_cache", {"repositories": ["acme/.."]}, "is not valid"),
        ("git_cache", {"repositories": ["https://github.com/acme/app"]}, "is not valid"),
        ("git_cache", {"central_cpu_request": "4"}, "above central_cpu_limit (2)"),
        ("git_cache", {"repositories": [], "repositories_with_submodules": []}, "no repository"),
        ("hf_cache", {"bucket_prefix": "x" * 60}, "over S3's 63 characters"),
        ("hf_cache", {"vfs_cache_max_size": "150%"}, "is not valid"),
        ("cache_enforcer", {"registry_domains": ["*.docker.io"]}, "is not valid"),
    ],
)
def test_a_bad_setting_is_one_finding(small_project, block, values, words):
    (finding,) = registry.load_project(enable_everything(small_project, **{block: values})).problems
    assert words in finding.message


def test_the_enforcer_alone_loads_and_names_the_cache_that_it_lacks(small_project):
    edit(small_project, "clusters.yaml", "[karpenter, arc, ", "[karpenter, arc, cache-enforcer, ")
    (need,) = registry.built_in()["cache_enforcer"].needs(render(small_project).cluster)
    assert (need.module, need.before) == ("pypi-cache", False)
