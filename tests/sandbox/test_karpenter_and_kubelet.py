"""The stand-ins for nodes, on pools and pods that are written by hand. Each test has a fleet."""

import json

import pytest

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import dig
from osdc.model.kube.taints import Taint
from osdc.modules import objects, pods
from osdc.modules.nodepools import builders
from osdc.sandbox import marks
from osdc.sandbox.stand_ins.volumes import VOLUME
from tests.support import live
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.waiting import eventually

PROTECTED = {names.DO_NOT_DISRUPT: "true"}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with sandbox_in(tmp_path_factory.mktemp("nodes"), real_crds=False) as sandbox:
        sandbox.client.apply(objects.manifest(*kinds.NODE_CLASS[:2], "plain", spec={"role": "a"}))
        yield sandbox


@pytest.fixture
def client(sandbox):
    return sandbox.client


def pool(fleet, instance_type="m7i.xlarge", *, after="Never", budget="100%", startup=(), **more):
    return builders.node_pool(
        f"{fleet}-{instance_type.partition('.')[2]}",
        instance_type=instance_type,
        arch="amd64",
        node_labels={names.FLEET: fleet},
        taints=[Taint(names.FLEET, fleet)],
        startup_taints=[Taint(key) for key in startup],
        disruption=builders.disruption("WhenEmpty", after, budget),
        **{"node_class": "plain", **more},
    )


def placement(fleet):
    return {"nodeSelector": {names.FLEET: fleet}, "tolerations": [pods.tolerate(names.FLEET)]}


def run(client, name, fleet, cpu="3", **more):
    """Run a pod, by default one that fills an xlarge node, and return its node's name."""
    client.create(live.pod(name, cpu, **placement(fleet), **more))
    return live.in_phase(client, name)["spec"]["nodeName"]


def nodes(client, fleet, kind=kinds.NODE):
    return client.list_objects(kind, labels=f"{names.FLEET}={fleet}")


def refusal(client, name, fleet, cpu="3", **more):
    client.create(live.pod(name, cpu, **placement(fleet), **more))
    chosen = f"involvedObject.name={name},source=karpenter"
    return eventually(lambda: client.list_objects(kinds.EVENT, fields=chosen))[0]["message"]


def passes(client, tag):
    """Return once the stand-ins have acted, several times, on everything so far."""
    client.apply(pool("clock"))
    run(client, f"tick-{tag}", "clock", "1m", memory="1Mi")


def test_the_highest_weight_pool_that_fits_launches_and_pods_share_a_node(client):
    client.apply(pool("weights", "m7i.xlarge", weight=100))
    client.apply(pool("weights", "m7i.2xlarge", weight=10))
    client.apply(pool("weights", "m7i.4xlarge", weight=50))

    assert run(client, "small-1", "weights", "1").startswith("sandbox-weights-xlarge-")
    assert run(client, "small-2", "weights", "1").startswith("sandbox-weights-xlarge-")
    assert run(client, "large", "weights", "6").startswith("sandbox-weights-4xlarge-")
    launched = sorted(map(live.name, nodes(client, "weights")))
    assert len(launched) == 2

    def claimed():
        claims = nodes(client, "weights", kinds.NODE_CLAIM)
        return sorted(dig(claim, "status", "nodeName", default="") for claim in claims)

    eventually(lambda: claimed() == launched)


def test_a_node_stays_for_its_pools_delay_once_empty_and_then_goes(client):
    client.apply(pool("brief"))
    brief = {marks.RUN_SECONDS: "0.1"}
    client.create(live.pod("brief", "3", **placement("brief"), annotations=brief))
    node = live.in_phase(client, "brief", "Succeeded")["spec"]["nodeName"]
    passes(client, "brief")
    assert client.get(kinds.NODE, node)

    client.apply(pool("brief", after="1s"))

    live.gone(client, kinds.NODE, node)
    eventually(lambda: not nodes(client, "brief", kinds.NODE_CLAIM))
    live.gone(client, kinds.POD, "brief", "default")


@pytest.mark.parametrize("limits", [{"cpu": "7"}, {"nodes": "1"}], ids=["cpu", "nodes"])
def test_a_pool_launches_nothing_past_its_limits(client, limits):
    fleet = f"limit-{next(iter(limits))}"
    client.apply(pool(fleet, limits=limits))
    run(client, f"{fleet}-1", fleet)

    assert f"the limits of {fleet}-xlarge" in refusal(client, f"{fleet}-2", fleet)
    assert len(nodes(client, fleet)) == 1


def test_a_pod_that_no_pool_takes_is_told_why(client):
    client.apply(pool("narrow"))
    client.apply(pool("classless", node_class="missing"))

    assert "on narrow-xlarge it needs 5 cpu" in refusal(client, "wide", "narrow", "5")
    assert "no pool has the taints and labels" in refusal(client, "lost", "classless")
    conditions = client.get(kinds.NODE_POOL, "classless-xlarge")["status"]["conditions"]
    assert {condition["status"] for condition in conditions} == {"False"}


def test_a_pod_must_fit_karpenters_estimate_and_the_real_node(client):
    def assume(**model):
        deployment = objects.workload(
            "Deployment",
            "karpenter",
            "karpenter",
            live.pod("", "1m", **placement("memory"))["spec"],
            replicas=1,
        )
        deployment["metadata"]["annotations"] = {marks.MEMORY_MODEL: json.dumps(model)}
        client.apply(deployment)

    client.apply(pool("memory", "r7i.large"))
    # A Karpenter with no ready pod launches nothing, so its own node must come first.
    run(client, "first", "memory", "1m", memory="2Gi")
    client.apply(objects.namespace("karpenter"))
    size = "14600Mi"  # 16Gi less 7.5% and the reserves is 14481Mi; less 5.3% it is 14841Mi.
    try:
        assert "memory" in refusal(client, "by-estimate", "memory", "1", memory=size)
        assume(karpenter_overhead=0.01)
        live.in_phase(client, "by-estimate")
        assume(karpenter_overhead=0.01, measured={"r7i.large": 14 * 2**30})
        passes(client, "memory")
        assert "memory" in refusal(client, "by-measure", "memory", "1", memory=size)
    finally:
        client.delete(kinds.POD, "by-measure", "default")
        client.delete(kinds.DEPLOYMENT, "karpenter", "karpenter")


def test_a_startup_taint_stays_until_a_pod_that_clears_it_runs(client):
    client.apply(pool("gated", startup=["example.com/gate"]))
    client.create(live.pod("gated", **placement("gated")))
    (node,) = eventually(lambda: nodes(client, "gated"))
    passes(client, "gated")
    assert "nodeName" not in client.get(kinds.POD, "gated", "default")["spec"]

    spec = live.pod("", "1m", **{**placement("gated"), "tolerations": pods.TOLERATE_EVERYTHING})
    clears = {names.CLEARS_TAINT: "example.com/gate"}
    client.apply(
        objects.workload("DaemonSet", "gate", "default", spec["spec"], pod_annotations=clears)
    )

    assert live.in_phase(client, "gated")["spec"]["nodeName"] == live.name(node)
    (node,) = nodes(client, "gated")
    assert [taint["key"] for taint in node["spec"]["taints"]] == [names.FLEET]


@pytest.mark.parametrize(("family", "returns"), [("Custom", True), ("AL2023", False)])
def test_registration_puts_back_a_startup_taint_that_went_too_soon(client, family, returns):
    fleet, key = f"early-{family.lower()}", "example.com/early"
    client.apply(objects.manifest(*kinds.NODE_CLASS[:2], fleet, spec={"amiFamily": family}))
    held = pool(fleet, startup=[key], node_class=fleet)
    held["metadata"]["annotations"] = {marks.UNREGISTERED: ""}
    client.apply(held)
    client.create(live.pod(fleet, **placement(fleet)))
    (node,) = eventually(lambda: nodes(client, fleet))

    def keys():
        (found,) = nodes(client, fleet)
        return [taint["key"] for taint in found["spec"]["taints"]]

    eventually(lambda: keys() == [names.FLEET, key, "karpenter.sh/unregistered"])
    client.patch(kinds.NODE, live.name(node), [{"op": "remove", "path": "/spec/taints/1"}])
    passes(client, fleet)
    assert keys() == [names.FLEET, "karpenter.sh/unregistered"]

    client.apply(pool(fleet, startup=[key], node_class=fleet))

    eventually(lambda: "karpenter.sh/unregistered" not in keys())
    assert keys() == [names.FLEET, *[key] * returns]
    client.delete(kinds.POD, fleet, "default")


def test_a_foreign_taint_gets_a_pending_pod_a_new_node(client):
    client.apply(pool("tainted"))
    first = run(client, "before", "tainted", "1")
    taint = {"op": "add", "path": "/spec/taints/-", "value": Taint("closed").to_manifest()}
    client.patch(kinds.NODE, first, [taint])
    passes(client, "tainted")

    assert run(client, "after", "tainted", "1") != first


def test_a_deleted_claim_evicts_pods_and_waits_for_protected_ones(client):
    client.apply(pool("drained"))
    node = run(client, "protected", "drained", "1", annotations=PROTECTED)
    run(client, "evictable", "drained", "1")
    (claim,) = nodes(client, "drained", kinds.NODE_CLAIM)

    client.delete(kinds.NODE_CLAIM, live.name(claim))

    live.gone(client, kinds.POD, "evictable", "default")
    passes(client, "drained")
    assert "karpenter.sh/disrupted" in str(client.get(kinds.NODE, node)["spec"]["taints"])
    client.delete(kinds.POD, "protected", "default")
    live.gone(client, kinds.NODE, node)
    live.gone(client, kinds.NODE_CLAIM, live.name(claim))


def test_a_grace_period_ends_even_protected_pods_of_a_deleted_node(client):
    hurried = pool("hurried")
    hurried["spec"]["template"]["spec"]["terminationGracePeriod"] = "1s"
    client.apply(hurried)
    node = run(client, "hurried", "hurried", annotations=PROTECTED)

    client.delete(kinds.NODE, node)

    eventually(lambda: not nodes(client, "hurried", kinds.NODE_CLAIM))
    assert not client.get(kinds.POD, "hurried", "default")


def test_a_node_goes_when_its_claim_is_forced_away(client):
    client.apply(pool("forced"))
    node = run(client, "forced", "forced", annotations=PROTECTED)
    claim = live.name(nodes(client, "forced", kinds.NODE_CLAIM)[0])
    client.patch(kinds.NODE_CLAIM, claim, {"metadata": {"finalizers": None}})
    client.delete(kinds.NODE_CLAIM, claim)

    live.gone(client, kinds.NODE, node)


def test_drifted_nodes_go_within_the_budget_and_not_from_under_a_protected_pod(client):
    client.apply(pool("drift", budget="1"))
    shielded = run(client, "shielded", "drift", annotations=PROTECTED)
    # A disruption budget holds the first node that leaves, and so keeps it counted.
    held = {run(client, f"held-{n}", "drift", labels={"app": "held"}) for n in range(2)}
    client.apply(objects.disruption_budget("held", "default", {"app": "held"}, minAvailable=2))
    client.apply(pool("drift", budget="1", weight=5))
    passes(client, "weight")
    assert "Drifted" not in str(nodes(client, "drift", kinds.NODE_CLAIM))

    client.apply(pool("drift", budget="1", startup=["example.com/new"]))

    def leaving():
        found = nodes(client, "drift")
        return {live.name(node) for node in found if "deletionTimestamp" in node["metadata"]}

    eventually(leaving)
    passes(client, "drift")
    assert len(leaving()) == 1
    assert leaving() < held
    client.delete(kinds.DISRUPTION_BUDGET, "held", "default")
    eventually(lambda: list(map(live.name, nodes(client, "drift"))) == [shielded])


def test_an_empty_node_that_is_marked_do_not_disrupt_stays(client):
    client.apply(pool("reserved"))
    node = run(client, "reserved", "reserved")
    client.patch(kinds.NODE, node, {"metadata": {"annotations": PROTECTED}})
    client.delete(kinds.POD, "reserved", "default")
    client.apply(pool("reserved", after="0s"))
    passes(client, "reserved")
    assert "deletionTimestamp" not in client.get(kinds.NODE, node)["metadata"]

    client.delete(kinds.NODE_POOL, "reserved-xlarge")
    live.gone(client, kinds.NODE, node)


def test_the_kubelet_says_why_a_pod_cannot_start(client):
    client.apply(pool("faults"))
    common = placement("faults")
    client.create(live.pod("no-image", "1m", image="acme/does-not-exist:1", **common))
    client.create(live.pod("crash", "1m", annotations={marks.CRASH: "boom"}, **common))
    client.create(live.pod("no-map", "1m", volumes=[pods.config_volume("v", "later")], **common))

    assert live.waiting_state(client, "no-image")["reason"] == "ImagePullBackOff"
    assert live.waiting_state(client, "crash") == {"reason": "CrashLoopBackOff", "message": "boom"}
    assert live.waiting_state(client, "no-map")["message"] == 'configmap "later" not found'
    client.apply(objects.config_map("later", "default", {}))
    live.in_phase(client, "no-map")


def test_a_node_that_is_not_ready_runs_nothing(client):
    down = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    client.create(objects.manifest("v1", "Node", "down", status=down))
    client.create(live.pod("on-down", nodeName="down"))
    passes(client, "down")

    assert client.get(kinds.POD, "on-down", "default")["status"]["phase"] == "Pending"


def test_a_batch_job_completes_and_its_volume_goes_with_its_claim(client):
    client.apply(pool("batch"))
    storage = {"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"}
    client.apply(objects.manifest(*kinds.STORAGE_CLASS[:2], "gp3", **storage))
    asked = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"storageClassName": "gp3", **asked}
    client.apply(objects.manifest(*kinds.VOLUME_CLAIM[:2], "data", "default", spec=claim))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    spec = live.pod("", restartPolicy="Never", volumes=volumes, **placement("batch"))["spec"]
    job = objects.manifest("batch/v1", "Job", "batch", "default", spec={"template": {"spec": spec}})
    client.apply(job)

    eventually(lambda: dig(client.get(kinds.JOB, "batch", "default"), "status", "succeeded"))
    assert len(client.list_metadata(VOLUME)) == 1
    client.delete(kinds.JOB, "batch", "default")
    client.delete(kinds.VOLUME_CLAIM, "data", "default")
    eventually(lambda: not client.list_metadata(VOLUME))


def test_a_malformed_object_is_logged_and_stops_nothing_else(sandbox, client):
    client.apply(objects.manifest(*kinds.SCALED_OBJECT[:2], "shapeless", "default", spec={}))
    passes(client, "malformed")

    assert "ScaledObject shapeless" in sandbox.plane.processes.log("stand-ins").read_text()
