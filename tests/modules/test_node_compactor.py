from osdc.agents.compactor import settings
from osdc.modules import registry
from osdc.modules.node_compactor.settings import CompactorSettings
from tests.support.projects import edit, env_of, find, render


def configure(root, *lines):
    block = "".join(f"\n    {line}" for line in lines)
    edit(root, "clusters.yaml", "node_compactor:\n    enabled: true", f"node_compactor:{block}")


def container_of(bundle):
    return find(bundle, "Deployment", "node-compactor")["spec"]["template"]["spec"]["containers"][0]


def test_every_variable_has_a_key_and_the_defaults_agree():
    assert {field.name for field in settings.VARIABLES.values()} == set(
        CompactorSettings.model_fields
    ) - {"enabled", "replicas"}
    assert CompactorSettings().for_agent() == settings.Settings()


def test_the_agent_reads_back_what_the_cluster_file_says(small_project):
    configure(small_project, "taint_rate: 0.5", "dry_run: true", "metrics_port: 9000")
    bundle = render(small_project)
    container = container_of(bundle)
    assert settings.Settings.from_environment(env_of(container)) == settings.Settings(
        taint_rate=0.5, dry_run=True, metrics_port=9000
    )
    assert container["ports"] == [{"name": "metrics", "containerPort": 9000}]
    assert find(bundle, "Service", "node-compactor")["spec"]["ports"][0]["targetPort"] == "metrics"


def test_two_replicas_roll_and_are_evicted_one_at_a_time(small_project):
    bundle = render(small_project)
    spec = find(bundle, "Deployment", "node-compactor")["spec"]
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    budget = find(bundle, "PodDisruptionBudget", "node-compactor")["spec"]
    assert (budget["selector"], budget["maxUnavailable"]) == (spec["selector"], 1)


def test_the_pools_carry_the_label_that_the_compactor_looks_for(small_project):
    configure(small_project, "nodepool_label: acme.io/compacted")
    bundle = render(small_project)
    label = env_of(container_of(bundle))["COMPACTOR_NODEPOOL_LABEL"]
    assert any(p["metadata"]["labels"].get(label) == "true" for p in bundle.of_kind("NodePool"))


def test_switched_off_it_renders_nothing(small_project):
    configure(small_project, "enabled: false")
    assert render(small_project).select(["node-compactor"])[0].objects == []


def test_pending_ages_in_the_wrong_order_are_an_error_at_their_line(small_project):
    configure(small_project, "pending_pod_max_age_seconds: 5", "pending_pod_min_age_seconds: 5")
    (problem,) = registry.load_project(small_project).problems
    assert problem.origin.line == 4
    assert "must be below pending_pod_max_age_seconds" in problem.message
