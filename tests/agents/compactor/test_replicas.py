"""Leaders, standbys, and what survives between them."""

import json
import signal

from osdc.agents.compactor import scope
from tests.support.waiting import eventually


def at_a_peak_of_four(cluster, **settings):
    """Start on six nodes with four busy, and then let the work end."""
    cluster.add_nodes(6)
    for index in range(4):
        cluster.add_pod(f"job{index}", 8, f"n{index}")
    leader = cluster.start(peak_window_seconds=1800, **settings).await_ready()
    cluster.await_closed(2)
    for index in range(4):
        cluster.delete_pod(f"job{index}")
    eventually(lambda: leader.metric("node_compactor_workload_pods") == 0)
    leader.await_cycles(2)
    return leader


def test_weakness_7_the_peak_and_the_cooldown_survive_a_restart(compacted):
    first = at_a_peak_of_four(compacted, fleet_cooldown_seconds=900)
    for index in range(5):
        compacted.add_pod(f"waiting{index}", 8)
    compacted.await_closed(1)
    first.await_cycles(2)
    for index in range(5):
        compacted.delete_pod(f"waiting{index}")
    assert first.stop() == 0

    second = compacted.start(peak_window_seconds=1800, fleet_cooldown_seconds=900)
    second.await_cycles(3)
    assert compacted.closed() == set()
    assert second.metric("compactor_fleet_cooldown_blocks_total", fleet="a") > 0
    state = json.loads(compacted.shared_data()["state.json"])
    assert (state["version"], state["memory"]["peaks"]["a"][0][1]) == (1, 5)
    assert set(state["memory"]) == {"peaks", "burst_at", "closed_at"}


def test_weakness_8_a_handover_reopens_nothing_and_the_last_replica_cleans_up(compacted):
    leader = at_a_peak_of_four(compacted)
    standbys = [compacted.start(peak_window_seconds=1800) for _ in range(3)]
    compacted.await_ready_replicas(4)
    assert [p.metric("node_compactor_leader") for p in (leader, *standbys)] == [1, 0, 0, 0]
    assert standbys[0].cycles() == 0
    before = compacted.versions()

    assert standbys.pop().stop() == 0
    assert leader.stop() == 0
    assert "handing over to" in leader.log
    eventually(lambda: sum(standby.cycles() for standby in standbys) >= 3)
    assert compacted.versions() == before

    for standby in standbys:
        standby.process.terminate()
    assert [standby.process.wait(scope.GRACE_SECONDS) for standby in standbys] == [0, 0]
    assert compacted.closed() == set()


def test_a_killed_leader_is_succeeded_and_no_node_changes(compacted):
    leader = at_a_peak_of_four(compacted)
    standby = compacted.start(peak_window_seconds=1800)
    compacted.await_ready_replicas(2)
    before = compacted.versions()
    leader.stop(signal.SIGKILL)
    standby.await_cycles(3)
    assert compacted.versions() == before
