"""`osdc compactor run` at work, on a real API server."""

import signal
import socket
import time

from osdc.agents.compactor import scope, store
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import dig
from tests.support.compactor_cluster import OUR_TAINT, POOL, node_pool
from tests.support.waiting import eventually

FOREIGN = {"key": "acme.io/x", "effect": "NoExecute", "timeAdded": "2026-01-02T03:04:05Z"}


def annotated(cluster, key):
    return {n for n, node in cluster.nodes().items() if dig(node, "metadata", "annotations", key)}


def test_it_closes_the_surplus_says_why_and_reopens_for_a_pod_whatever_the_interval(compacted):
    compacted.add_nodes(3)
    compacted.add_node("stranger", labels={names.NODE_POOL: "other"})
    compacted.add_pod("running", 8, "n1")
    compactor = compacted.start(interval_seconds=3600, fleet_cooldown_seconds=900)
    compacted.await_closed(2)
    assert compacted.closed() == {"n0", "n2"}
    compactor.await_ready()
    assert store.why_not_cycling(compacted.client, time.time(), dry_run=False) == ""

    compacted.add_pod("waiting", 5)
    eventually(lambda: compactor.metric("node_compactor_taint_operations_total") == 3)
    assert compacted.closed() == {"n2"}
    assert compactor.metric("node_compactor_taint_operations_total", action="burst_untaint") == 1
    assert compactor.metric("node_compactor_tainted_nodes", fleet="a") == 1

    reason = "the pending pod default/waiting fits no untainted node"
    assert f"untainted n0: {reason}" in compactor.log
    eventually(lambda: len(compacted.client.list_objects(kinds.EVENT, "default")) == 3)
    events = compacted.client.list_objects(kinds.EVENT, "default")
    assert {(e["involvedObject"]["name"], e["message"]) for e in events} == {
        ("n0", "Tainted: the fleet a needs 1 of its 3 nodes, and this one is 0% used"),
        ("n2", "Tainted: the fleet a needs 1 of its 3 nodes, and this one is 0% used"),
        ("n0", f"Untainted: {reason}"),
    }
    assert compactor.get("/nothing").status_code == 404
    assert compactor.stop(signal.SIGINT) == 0
    assert compacted.closed() == set()
    assert "no replica holds" in store.why_not_cycling(compacted.client, time.time(), dry_run=False)


def test_weakness_1_cycles_download_nothing(compacted):
    def reads():
        text = compacted.client.transport.request("GET", "/metrics", headers={"Accept": "*/*"})
        return [
            line
            for line in text.decode().splitlines()
            if line.startswith("apiserver_request_total")
            and ('resource="pods"' in line or 'resource="nodes"' in line)
            and ('verb="LIST"' in line or 'verb="GET"' in line)
        ]

    compacted.add_nodes(3)
    compactor = compacted.start().await_ready()
    before = reads()
    compacted.add_pod("running", 8, "n0")
    eventually(lambda: compactor.metric("node_compactor_workload_pods", fleet="a") == 1)
    compactor.await_cycles(3)
    assert before and reads() == before


def test_weakness_6_a_dry_run_writes_to_no_node_even_when_it_stops(compacted):
    marks = {scope.RESERVED: "true", names.DO_NOT_DISRUPT: "true"}
    compacted.add_nodes(4)
    compacted.add_node("z-closed", taints=[OUR_TAINT], annotations=marks)
    compacted.add_pod("busy", 1, "z-closed")
    before = compacted.versions()
    compactor = compacted.start(dry_run=True, capacity_reservation_nodes=1)
    compactor.await_cycles(3)
    assert compactor.metric("node_compactor_tainted_nodes") == 1
    assert compacted.client.get(kinds.LEASE, scope.NAME, scope.NAMESPACE) is None
    assert compactor.stop() == 0
    assert compacted.versions() == before
    for intention in ("taint n1", "reserve n0", "release z-closed"):
        assert compactor.log.count(f"dry run: would {intention}") == 1


def test_weakness_9_what_others_wrote_outlives_our_taint_and_our_reservation(compacted):
    theirs = {names.DO_NOT_DISRUPT: "true", "acme.io/owner": "ci"}
    compacted.add_node("a-shielded", taints=[FOREIGN], annotations=theirs)
    compacted.add_nodes(2, taints=[FOREIGN])
    compactor = compacted.start(capacity_reservation_nodes=2)
    compacted.await_closed(1)
    assert annotated(compacted, scope.RESERVED) == {"a-shielded", "n0"}
    assert annotated(compacted, names.DO_NOT_DISRUPT) == {"a-shielded", "n0"}

    lifted = {"metadata": {"annotations": {names.DO_NOT_DISRUPT: None}}}
    compacted.client.patch(kinds.NODE, "n0", lifted)
    eventually(lambda: "n0" in annotated(compacted, names.DO_NOT_DISRUPT))

    assert compactor.stop() == 0
    nodes = compacted.nodes()
    assert [node["spec"]["taints"] for node in nodes.values()] == [[FOREIGN]] * 3
    assert [node["metadata"].get("annotations") for node in nodes.values()] == [theirs, None, None]


def test_weakness_15_a_guarded_node_holds_nothing_up_and_is_never_reported_as_done(compacted):
    label = {names.INSTANCE_TYPE: "m7i.large"}
    compacted.add_node("guarded-open", labels=label)
    compacted.add_node("guarded-closed", labels=label, taints=[OUR_TAINT])
    compacted.add_nodes(2)
    before = compacted.versions()
    compactor = compacted.start()
    compactor.await_cycles(3)
    assert compacted.closed() == {"guarded-closed", "n0", "n1"}
    assert compactor.metric("node_compactor_taint_operations_total", status="success") == 2
    assert compactor.log.count("guarded-open: it has the label instance-type") == 1
    assert compactor.stop() == 1
    assert "error: guarded-closed stays tainted" in compactor.log
    assert {n for n, version in compacted.versions().items() if version == before[n]} == {
        "guarded-open",
        "guarded-closed",
    }


def test_a_pool_that_opts_out_gets_its_nodes_back_and_leaves_the_metrics(compacted):
    compacted.add_nodes(3)
    arguments = ["-C", compacted.sandbox.root, "compactor", "run", "--sandbox"]
    compactor = compacted.start(arguments, capacity_reservation_nodes=1)
    compacted.await_closed(2)
    assert compactor.metric("node_compactor_managed_nodes", fleet="a") == 3
    compacted.client.apply(node_pool(POOL, {}))
    compacted.await_closed(0)
    eventually(lambda: not annotated(compacted, names.DO_NOT_DISRUPT))
    assert not [s for s in compactor.samples() if s.name == "node_compactor_managed_nodes"]
    assert compactor.stop() == 0


def test_a_pod_below_the_minimum_age_reopens_a_node_once_it_is_old_enough(compacted):
    compacted.add_nodes(2)
    compacted.add_pod("running", 8, "n0")
    compacted.start(interval_seconds=3600, pending_pod_min_age_seconds=2).await_ready()
    assert compacted.closed() == {"n1"}
    created = time.time()
    compacted.add_pod("waiting", 5)
    compacted.await_closed(0)
    assert time.time() - created >= 1  # The server rounds the pod's birth down to a second.


def test_a_port_that_is_taken_is_an_error_that_names_the_setting(compacted):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        compactor = compacted.start(metrics_port=taken.getsockname()[1])
        assert compactor.process.wait(60) == 1
    assert "set COMPACTOR_METRICS_HOST or COMPACTOR_METRICS_PORT" in compactor.log
