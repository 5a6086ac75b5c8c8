"""The compactor's parts, one at a time, on a real API server."""

import json
import logging
import socket
import time
from dataclasses import replace
from functools import partial

import httpx
import pytest
from prometheus_client import CollectorRegistry

from osdc.agents.compactor import election, leaving, planning, scope, server, store
from osdc.agents.compactor.actions import Actions, Events
from osdc.agents.compactor.cache import NO_KARPENTER, Cache
from osdc.agents.compactor.decisions import Decision
from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.metrics import Metrics
from osdc.agents.compactor.server import Health
from osdc.agents.compactor.service import Replica
from osdc.agents.compactor.snapshot import Snapshot
from osdc.agents.compactor.writer import NodeWriter
from osdc.clients.kube import endpoint, kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.lease import Lease
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.model.kube.quantities import GI
from osdc.modules import objects
from tests.support import compactor_plans as plans
from tests.support.compactor_cluster import OUR_TAINT, QUICK, rendered
from tests.support.waiting import eventually


def cache_of(cluster):
    cache = Cache(cluster.client, QUICK, scope.DEPLOYED)
    cache.read_once()
    return cache


def seen(cluster):
    return cache_of(cluster).snapshot(Memory())


def container(name, **requests):
    return {"name": name, "image": "job", "resources": {"requests": requests}}


def set_status(cluster, name, **status):
    cluster.client.patch(kinds.POD, name, {"status": status}, "default", subresource="status")


def refuse(cluster, name, message):
    refusal = {"type": "PodScheduled", "status": "False", "message": message}
    set_status(cluster, name, conditions=[refusal])


def test_weakness_10_a_pod_that_is_still_pulling_counts_and_so_does_its_sidecar(compacted):
    compacted.add_node("n")
    sidecar = {**container("sidecar", cpu="2"), "restartPolicy": "Always"}
    pod = compacted.add_pod("pulling", 3, "n", initContainers=[sidecar])
    assert pod["status"]["phase"] == "Pending"
    assert seen(compacted).nodes[0].workload.cpu == 5000


@pytest.mark.parametrize(
    ("quantity", "size"),
    [("500k", 500_000), ("1Pi", 2**50), ("129e6", 129_000_000), ("1.2Gi", 1_288_490_189)],
)
def test_weakness_11_every_form_of_quantity_is_read(compacted, quantity, size):
    compacted.add_node("n")
    compacted.add_pod("pod", 1, "n", containers=[container("job", memory=quantity)])
    assert seen(compacted).nodes[0].workload.memory == size


def test_only_live_pods_are_load_and_only_pods_that_wait_for_a_node_are_pending(compacted):
    compacted.add_node("n")
    compacted.client.apply(objects.namespace("ending"))
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    for suffix, node in (("bound", "n"), ("unbound", "")):
        compacted.add_pod(f"daemon-{suffix}", 1, node, metadata={"ownerReferences": [owner]})
        compacted.add_pod(f"done-{suffix}", 2, node)
        set_status(compacted, f"done-{suffix}", phase="Succeeded")
        compacted.add_pod(f"job-{suffix}", 4, node)
    compacted.add_pod("terminating", 8, "n")
    compacted.client.delete(kinds.POD, "terminating", "default")
    compacted.add_pod("gated", 1, schedulingGates=[{"name": "acme.io/gate"}])
    compacted.add_pod("volume", 1)
    refuse(compacted, "volume", "pod has unbound immediate PersistentVolumeClaims")
    refuse(compacted, "job-unbound", "0/1 nodes are available: 1 Insufficient cpu.")
    compacted.add_pod("doomed", 1, namespace="ending")
    compacted.client.delete(kinds.NAMESPACE, "ending")

    snapshot = seen(compacted)
    (node,) = snapshot.nodes
    assert (node.workload.cpu, node.daemons.cpu, node.warm) == (4000, 1000, False)
    assert [pod.name for pod in snapshot.pending] == ["default/job-unbound"]


def test_a_node_with_warm_capacity_stays_open_and_takes_the_pods_of_others(compacted):
    compacted.add_node("warm", taints=[OUR_TAINT])
    compacted.add_node("working")
    compacted.add_pod("warm", 1, "warm", metadata={"labels": {"osdc.io/placeholder": "job"}})
    compacted.add_pod("job", 5, "working")
    decisions = planning.plan(seen(compacted), QUICK, time.time()).decisions
    assert [(d.node, d.action) for d in decisions] == [("warm", "reopen"), ("working", "close")]


def test_a_node_that_is_being_deleted_is_no_part_of_its_fleet(compacted):
    compacted.add_nodes(2)
    hold = partial(compacted.client.patch, kinds.NODE, "n0")
    hold({"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    compacted.client.delete(kinds.NODE, "n0")
    assert [node.name for node in seen(compacted).nodes] == ["n1"]
    hold({"metadata": {"finalizers": None}})


def test_our_own_write_shows_at_once_and_an_older_echo_does_not_undo_it(compacted):
    created = compacted.add_node("n")
    cache, writer = cache_of(compacted), NodeWriter(compacted.client, QUICK, scope.DEPLOYED)
    cache.note_write(writer.write("close", cache.record("n")).node)
    cache._take_node(None, writer.read(created))
    assert cache.snapshot(Memory()).nodes[0].tainted


def test_a_node_that_is_deleted_or_replaced_in_mid_write_is_no_error(compacted):
    writer = NodeWriter(compacted.client, QUICK, scope.DEPLOYED)
    node = writer.read(compacted.add_node("n"))
    compacted.client.delete(kinds.NODE, "n")
    assert writer.write("close", node).result == "vanished"
    compacted.add_node("n")
    assert writer.write("close", node).result == "vanished"
    assert compacted.closed() == set()


def test_a_write_from_an_old_copy_keeps_what_came_since_and_heeds_the_guard(compacted):
    writer = NodeWriter(compacted.client, QUICK, scope.DEPLOYED)
    old = writer.read(compacted.add_node("n"))
    theirs = {"key": "acme.io/x", "effect": "NoSchedule"}
    compacted.client.patch(kinds.NODE, "n", {"spec": {"taints": [theirs]}})
    assert writer.write("close", old).result == "changed"
    assert writer.write("close", old).result == "unchanged"
    assert compacted.nodes()["n"]["spec"]["taints"] == [theirs, OUR_TAINT]

    compacted.client.patch(kinds.NODE, "n", {"metadata": {"labels": {names.INSTANCE_TYPE: "x"}}})
    metrics = Metrics(QUICK, lambda: True, list)
    actions = Actions(writer, Events(compacted.client, "me"), metrics, lambda _: None)
    (failure,) = actions.carry_out([(Decision("n", "close", "surplus", ""), old)])
    assert "its taints are left alone" in failure
    labels = {"action": "taint", "status": "skipped"}
    assert metrics.registry.get_sample_value("node_compactor_taint_operations_total", labels) == 1


def test_a_writer_that_always_loses_the_race_gives_up_with_an_error(compacted):
    class Outrun(KubeClient):
        def get(self, kind, name, namespace=""):
            found = super().get(kind, name, namespace)
            self.patch(kind, name, {"metadata": {"labels": {"at": str(time.monotonic_ns())}}})
            return found

    compacted.add_node("n")
    with Outrun.from_kubeconfig(compacted.kubeconfig) as client:
        writer = NodeWriter(client, QUICK, scope.DEPLOYED)
        with pytest.raises(KubeError, match="before each of 5 tries"):
            writer.write("close", writer.read(client.get(kinds.NODE, "n")))


def test_once_the_server_stops_answering_the_other_writes_are_not_tried(compacted, caplog):
    node = NodeWriter(compacted.client, QUICK, scope.DEPLOYED).read(compacted.add_node("n"))
    decision = Decision("n", "close", "surplus", "")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        where = replace(endpoint.from_kubeconfig(compacted.kubeconfig), server=url)
        client = KubeClient(where, timeout=0.2, attempts=1)
        events, metrics = Events(client, "me"), Metrics(QUICK, lambda: True, list)
        actions = Actions(NodeWriter(client, QUICK, scope.DEPLOYED), events, metrics, print)
        failures = actions.carry_out([(decision, node)] * 50)
        events.post(decision, node)
        events.finish(60)
    assert len(failures) == 50
    assert sum("no answer in time" in failure for failure in failures) <= 8
    assert "no Event for n" in caplog.text


def test_refused_writes_fail_the_cycle_and_the_clean_up(compacted, monkeypatch):
    monkeypatch.setattr(leaving, "_PATIENCE_SECONDS", 0.5)
    (role,) = (o for o in rendered() if o["kind"] == "ClusterRole")
    rules = [{**rule, "verbs": ["get", "list", "watch"]} for rule in role["rules"]]
    compacted.client.apply({**role, "rules": rules})
    compacted.add_nodes(2)
    compacted.add_node("closed", taints=[OUR_TAINT])
    slow = replace(QUICK, interval_seconds=3600)
    replica = Replica(endpoint.from_kubeconfig(compacted.kubeconfig), slow)
    errors = ("node_compactor_reconcile_cycles_total", {"status": "error"})
    replica.start()
    try:
        eventually(lambda: replica.metrics.registry.get_sample_value(*errors) >= 2)
        assert "cannot taint n0" in replica.health.why_unready()
        assert replica.metrics.successes() == 0
        trouble = store.why_not_cycling(compacted.client, time.time(), dry_run=False)
        assert trouble == f"{replica.identity} leads, but it has not yet completed a cycle"
    finally:
        with pytest.raises(OsdcError, match=r"clean-up failed.*cannot untaint closed.*forbidden"):
            replica.stop()


def test_a_replica_that_cannot_get_the_lease_leaves_the_nodes_alone_and_fails(
    compacted, monkeypatch
):
    monkeypatch.setattr(leaving, "_LIMIT_SECONDS", 0)
    compacted.add_node("closed", taints=[OUR_TAINT])
    Lease(compacted.client, scope.NAME, scope.NAMESPACE, "other", 600).claim()
    replica = Replica(endpoint.from_kubeconfig(compacted.kubeconfig), QUICK)
    replica.start()
    with pytest.raises(OsdcError, match="other holds the Lease but is not ready"):
        replica.stop()
    assert compacted.closed() == {"closed"}


def test_a_replica_that_was_killed_a_moment_ago_is_not_taken_for_a_successor(
    compacted, monkeypatch
):
    monkeypatch.setattr(store, "READY_SECONDS", 2)
    compacted.add_nodes(2)
    replica = Replica(endpoint.from_kubeconfig(compacted.kubeconfig), QUICK)
    replica.start()
    try:
        compacted.await_closed(1)
        store.Store(compacted.client, scope.NAMESPACE, dry_run=False).announce("dead", ready=True)
    finally:
        replica.stop()
    assert compacted.closed() == set()
    lease = compacted.client.get(kinds.LEASE, scope.NAME, scope.NAMESPACE)
    assert "holderIdentity" not in lease["spec"]


def test_an_unhealthy_leader_makes_way_for_a_ready_standby(compacted, monkeypatch):
    monkeypatch.setattr(election, "LEASE_SECONDS", 1)
    monkeypatch.setattr(election, "_RENEW_SECONDS", 0.1)
    shared = store.Store(compacted.client, scope.NAMESPACE, dry_run=False)
    ours, theirs = (Lease(compacted.client, scope.NAME, scope.NAMESPACE, n, 600) for n in "ab")
    never_well = election.Election(ours, shared, "a", cache_of(compacted), Health(60), lambda: None)
    never_well.start()
    try:
        eventually(never_well.term)
        assert theirs.claim().holder == "a"
        eventually(lambda: shared.announce("b", ready=True) == {} and theirs.claim() is None)
        assert not never_well.term()
    finally:
        never_well.stop()


@pytest.mark.parametrize("text", ["{", json.dumps({"version": 2, "cycled_at": 5})])
def test_a_state_that_is_damaged_or_newer_is_ignored_with_a_warning(compacted, caplog, text):
    data = {store.STATE_KEY: text, "ready.damaged": "soon", "ready.old": "2020-01-01T00:00:00Z"}
    name = scope.state_name(dry_run=False)
    compacted.client.apply(objects.config_map(name, scope.NAMESPACE, data))
    shared = store.Store(compacted.client, scope.NAMESPACE, dry_run=False)
    assert shared.load() == store.State(1)
    assert f"ConfigMap kube-system/{name}" in caplog.text
    assert shared.announce("me", ready=True) == {}
    assert set(compacted.shared_data()) == {store.STATE_KEY, "ready.me"}


def test_the_api_alone_tells_a_stuck_leader_from_a_dead_one(compacted):
    now = time.time()
    Lease(compacted.client, scope.NAME, scope.NAMESPACE, "pod", 600).claim()
    store.Store(compacted.client, scope.NAMESPACE, dry_run=False).save(Memory(), now)
    trouble = partial(store.why_not_cycling, compacted.client, dry_run=False)
    assert trouble(now + 100) == ""
    assert trouble(now + 180.5) == "pod leads, but its last successful cycle was 3m ago"
    assert trouble(now + 3600).startswith("its leader pod has not renewed the Lease for 59m")


def test_the_account_can_touch_no_other_config_map_and_evict_nothing(compacted):
    compacted.add_node("n")
    compacted.add_pod("job", 1, "n")
    with KubeClient.from_kubeconfig(compacted.kubeconfig) as client:
        for attempt in (
            partial(client.apply, objects.config_map("other", scope.NAMESPACE, {})),
            partial(client.create, objects.config_map("other", scope.NAMESPACE, {})),
            partial(client.delete, kinds.POD, "job", "default"),
            partial(client.delete, kinds.NODE, "n"),
        ):
            with pytest.raises(KubeError, match="forbidden"):
                attempt()


def test_the_metrics_keep_their_names_and_labels():
    nodes = [
        plans.node("held", 6, tainted=True),
        plans.node("gpu", 5, gpu=4, daemons=plans.pod(1, memory=9).requests),
        plans.node("young", cpu=64, age=1),
        *(plans.node(f"b{index}", fleet="b") for index in range(4)),
        *(plans.node(f"c{index}", fleet="c") for index in range(2)),
    ]
    memory = Memory(burst_at={"c": plans.NOW}, tainted_at={"held": plans.NOW})
    pending = [plans.waiting(plans.pod(1), age=60)]
    timers = {"taint_cooldown_seconds": 300, "fleet_cooldown_seconds": 900, "taint_rate": 0}
    metrics = Metrics(QUICK, lambda: True, lambda: nodes)
    metrics.show(plans.planned(nodes, pending, memory, **timers), Snapshot(nodes))
    samples = [sample for family in metrics.registry.collect() for sample in family.samples]
    values = {(s.name, *s.labels.values()): s.value for s in samples}
    assert values.items() >= {
        (("node_compactor_managed_nodes", "a"), 3),
        (("node_compactor_tainted_nodes", "a"), 1),
        (("node_compactor_workload_pods", "a"), 2),
        (("node_compactor_pending_pods_compatible",), 0),
        (("node_compactor_node_utilization_ratio", "gpu", "a-pool", "cpu"), 0.6),
        (("node_compactor_node_utilization_ratio", "gpu", "a-pool", "gpu"), 0),
        (("node_compactor_node_utilization_ratio", "b0", "b-pool", "memory"), GI / (100 * GI)),
        (("node_compactor_reconcile_cycles_total", "error"), 0),
        (("node_compactor_taint_operations_total", "mandatory_untaint", "success"), 0),
        (("node_compactor_cooldown_blocks_total",), 1),
        (("node_compactor_reconcile_duration_seconds_bucket", "60.0"), 0),
        (("compactor_spare_capacity_nodes", "c"), 2),
        (("compactor_spare_capacity_required", "c"), 0),
        (("compactor_fleet_cooldown_remaining_seconds", "c"), 900),
        (("compactor_reserved_nodes", "a-pool"), 0),
        (("compactor_phantom_load_pods", "b-pool"), 1),
        (("compactor_fleet_cooldown_blocks_total", "c"), 1),
        (("compactor_rate_limit_blocks_total", "b-pool"), 2),
    }
    (config,) = (s.labels for s in samples if s.name == "node_compactor_config_info")
    assert (len(config), config["interval"], config["dry_run"]) == (8, "0.2", "false")


def test_by_default_the_probes_answer_on_ipv4_whether_or_not_there_is_ipv6():
    with server.serve("::", 0, CollectorRegistry(), Health(60)) as http:
        url = f"http://127.0.0.1:{http.server_address[1]}{scope.HEALTH_PATH}"
        answer = httpx.get(url, trust_env=False, verify=False)
        http.shutdown()
    assert answer.status_code == 503 and answer.text.endswith("starting\n")


def test_without_karpenter_it_warns_once_and_does_no_work(compacted, caplog):
    """The last test of the file, since it takes the CRD away."""
    compacted.add_node("closed", taints=[OUR_TAINT])
    compacted.client.delete(kinds.CRD, "nodepools.karpenter.sh")
    eventually(lambda: cache_of(compacted).lacks_karpenter())
    replica = Replica(endpoint.from_kubeconfig(compacted.kubeconfig), QUICK)
    with caplog.at_level(logging.WARNING):
        replica.start()
        try:
            eventually(lambda: replica.metrics.successes() >= 3)
            assert compacted.closed() == {"closed"}
        finally:
            replica.stop()
    assert caplog.text.count(NO_KARPENTER) == 1
