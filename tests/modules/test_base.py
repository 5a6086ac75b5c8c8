"""The base and the upkeep jobs, as rendered."""

import pkgutil

import pytest

from osdc.model import names
from osdc.model.kube import scheduling
from osdc.model.kube.taints import Taint
from osdc.modules import registry
from osdc.modules.actions import HelmRelease, Step
from osdc.modules.facts import SANDBOX
from osdc.modules.harbor import registries
from tests.support import projects
from tests.support.everything import enable_everything
from tests.support.projects import find


def startup_taints(bundle):
    return {taint.key for offer in bundle.offerings for taint in offer.pool.startup_taints}


@pytest.mark.parametrize("name", ["algif", "dirtyfrag"])
def test_a_mitigations_switch_takes_away_its_daemon_and_its_taint_together(small_project, name):
    before = projects.render(enable_everything(small_project))
    switch = {f"{name}_mitigation": False}
    after = projects.render(enable_everything(small_project, node_init=switch))
    assert {key.name for key in set(before.daemons) - set(after.daemons)} == {f"{name}-mitigation"}
    assert startup_taints(before) - startup_taints(after) == {
        f"node-init.osdc.io/{name}-mitigation"
    }


def test_each_daemon_runs_on_the_nodes_that_it_is_for(small_project):
    bundle = projects.render(enable_everything(small_project))

    def nodes_of(name):
        (pod,) = (pod for key, pod in bundle.daemons.items() if key.name == name)
        return [o.node.labels for o in bundle.offerings if not o.why_not(pod)]

    every = [offer.node.labels for offer in bundle.offerings]
    workers = [n for n in every if n.get("workload-type") in ("github-runner", "buildkit")]
    gpus = [n for n in every if "nvidia.com/gpu" in n]
    assert 0 < len(gpus) < len(workers) < len(every)
    assert nodes_of("node-local-dns") == nodes_of("alloy-logging") == every
    assert nodes_of("image-cache-janitor") == nodes_of("node-performance-tuning") == workers
    assert nodes_of("nvidia-device-plugin-daemonset") == nodes_of("dcgm-exporter") == gpus


@pytest.mark.parametrize("key", [names.COMPACTOR_TAINT, "acme.io/closing"])
def test_a_closed_node_keeps_its_daemons(small_project, key):
    bundle = projects.render(enable_everything(small_project, node_compactor={"taint_key": key}))
    closings = (Taint(key, "true"), Taint(names.REFRESH_TAINT, "true"))
    nodes = [offer.node for offer in bundle.offerings if offer.pool.taints]
    barred = {
        name.name
        for name, pod in bundle.daemons.items()
        for node in nodes
        if not scheduling.mismatch(pod, node)
        and scheduling.mismatch(pod, node._replace(taints=node.taints + closings))
    }
    assert barred == set()


def karpenter_counts(pod, offer):
    """Karpenter 1.12 knows only the pool's labels, and takes any of its own others for a match.

    Of several affinity terms, only the last outlives a pool that matches none.
    """
    terms = tuple(
        term._replace(expressions=tuple(r for r in term.expressions if "karpenter." not in r.key))
        for term in (pod.affinity or ())[-1:]
    )
    known = offer.node._replace(labels=offer.pool.labels)
    return not scheduling.mismatch(pod._replace(affinity=terms or None), known)


def test_karpenter_leaves_room_for_exactly_the_daemons_that_land_on_a_node(small_project):
    bundle = projects.render(enable_everything(small_project))
    assert {"hf-cache-mount-gpu8", "efs-csi-node"} <= {key.name for key in bundle.daemons}
    miscounted = [
        (key.name, offer.pool.name)
        for key, pod in bundle.daemons.items()
        for offer in bundle.offerings
        if karpenter_counts(pod, offer) != (not scheduling.mismatch(pod, offer.node))
    ]
    assert miscounted == []


@pytest.mark.parametrize(
    "blocks",
    [
        {"base": {"base_node_instance_type": "m4.4xlarge"}},
        {"pypi_cache": {"instance_type": "r4.16xlarge"}},
        {"buildkit": {"amd64_instance_types": {"i3en.24xlarge": 4, "i3.16xlarge": 1}}},
    ],
)
def test_a_type_on_which_pods_get_no_ipv6_address_is_refused(small_project, blocks):
    project = registry.load_project(enable_everything(small_project, **blocks))
    (error,) = project.errors("east")
    assert "runs on Xen" in error.message
    assert error.subject in project.clusters_file.read_text().splitlines()[error.origin.line - 1]


def test_a_pool_of_such_a_type_is_refused(small_project):
    entry = "    - {type: m4.16xlarge, weight: 1, node_disk_size: 100}\n"
    projects.edit(small_project, "pools/m7i.yaml", "  instances:\n", f"  instances:\n{entry}")
    (error,) = registry.load_project(small_project).errors("east")
    assert (error.subject, "runs on Xen" in error.message) == ("m4.16xlarge", True)


def test_there_is_an_eni_config_per_zone(small_project):
    facts = SANDBOX.adding({"base.private_subnets_by_az": '{"z-b": "subnet-2", "z-a": "subnet-1"}'})
    configs = projects.render(small_project, facts=facts).of_kind("ENIConfig")
    assert [(c["metadata"]["name"], c["spec"]) for c in configs] == [
        ("z-a", {"subnet": "subnet-1"}),
        ("z-b", {"subnet": "subnet-2"}),
    ]


def images_in(values):
    for key, value in values.items():
        if key == "image":
            yield f"{value['repository']}:{value['tag']}"
        elif isinstance(value, dict):
            yield from images_in(value)


def test_harbor_starts_from_exactly_the_images_that_are_mirrored(small_project):
    (module,) = projects.render(small_project, facts=SANDBOX).select(["harbor"])
    (release,) = (action for action in module.actions if isinstance(action, HelmRelease))
    assert sorted(images_in(release.values)) == [
        f"sandbox.invalid/mirror/goharbor/{image}:v2.14.2" for image in registries.BOOTSTRAP_IMAGES
    ]
    for name in ("core", "portal", "nginx"):
        (spread,) = release.values[name]["topologySpreadConstraints"]
        assert spread["matchLabelKeys"] == ["pod-template-hash"]
        assert release.values[name]["nodeSelector"] == {"role": "base-infrastructure"}


def test_every_step_of_the_base_names_a_function(small_project):
    base = projects.render(small_project).select(["base"])
    steps = [action for module in base for action in module.actions if isinstance(action, Step)]
    assert len(steps) >= 6
    assert all(callable(pkgutil.resolve_name(step.function)) for step in steps)


@pytest.mark.parametrize("budget", [2, "100%"])
def test_harbors_budgets_keep_a_number_apart_from_a_percentage(small_project, budget):
    enable_everything(small_project, harbor={"pdb_max_unavailable": budget})
    spec = find(projects.render(small_project), "PodDisruptionBudget", "harbor-nginx")["spec"]
    assert spec["maxUnavailable"] == budget


def test_a_job_that_is_switched_off_renders_nothing(small_project):
    off = {"enabled": False}
    enable_everything(small_project, zombie_cleanup=off, harbor_cache_recovery=off)
    modules = projects.render(small_project).select(["zombie-cleanup", "harbor-cache-recovery"])
    assert [module.objects for module in modules] == [[], []]


@pytest.mark.parametrize("schedule", ["@hourly", "0,30 8-18/2 * JAN-jun mon-fri", "05 * ? * 0"])
def test_schedules_that_kubernetes_takes_are_taken(small_project, schedule):
    enable_everything(small_project, zombie_cleanup={"schedule": schedule})
    job = find(projects.render(small_project), "CronJob", "zombie-cleanup")
    assert job["spec"]["schedule"] == schedule


@pytest.mark.parametrize(
    ("block", "key", "value"),
    [
        ("harbor", "pdb_max_unavailable", 0),
        ("harbor", "pdb_max_unavailable", "0%"),
        ("harbor", "pdb_max_unavailable", "101%"),
        ("image_cache_janitor", "target_gi", 501),
        ("zombie_cleanup", "busy_max_age_hours", 23),
        ("zombie_cleanup", "pending_max_age_hours", 0),
        ("harbor_cache_recovery", "schedule", "* * * *"),
        ("harbor_cache_recovery", "schedule", "60 * * * *"),
        ("harbor_cache_recovery", "schedule", "*/0 * * * *"),
        ("harbor_cache_recovery", "schedule", "* 9-3 * * *"),
    ],
)
def test_a_bad_setting_is_an_error_on_its_own_line(small_project, block, key, value):
    project = registry.load_project(enable_everything(small_project, **{block: {key: value}}))
    (error,) = project.errors("east")
    assert key in project.clusters_file.read_text().splitlines()[error.origin.line - 1]
