"""Each rule of the plan, and the faults that it must not have."""

import sys
from dataclasses import replace

import pytest

from osdc.agents.compactor import planning
from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.snapshot import HOSTNAME, Snapshot
from osdc.model import names
from osdc.model.kube.resources import Resources
from osdc.model.kube.selectors import Requirement, Term, equal_to
from osdc.model.kube.taints import Taint, Toleration
from tests.support.compactor_plans import (
    EAGER,
    HOUR,
    NOW,
    carried_out,
    named,
    node,
    planned,
    pod,
    waiting,
)


def idle(count, prefix="n", **fields):
    return [node(f"{prefix}{index:02}", **fields) for index in range(count)]


def causes(decisions):
    return {decision.node: decision.cause for decision in decisions}


def test_the_ranking_is_overdue_then_small_then_few_gpus_then_idle_then_quiet():
    nodes = [
        node("busier", 2),
        node("recent", 1, last_pod_start=NOW - 10),
        node("quiet", 1, last_pod_start=NOW - 99),
        node("gpu", gpu=1),
        node("small", 3, cpu=4),
        node("overdue", 5, cpu=20, age=49 * HOUR),
        node("stays", cpu=64),
    ]
    result = planned(nodes)
    assert named(result, "close") == ["overdue", "small", "quiet", "recent", "busier", "gpu"]
    assert result.decisions[0].reason.endswith("25% used and 2d1h old")


def test_age_alone_closes_nothing():
    assert not planned([node("old", 8, age=100 * HOUR), node("new", 8)]).decisions


def test_fleets_are_apart_and_a_node_without_one_goes_by_its_pool():
    result = planned([node("a", 1), node("b", 1, fleet="b"), node("c", labels={names.FLEET: ""})])
    assert [report.fleet for report in result.fleets] == ["a", "a-pool", "b"]
    assert not result.decisions


def test_daemons_take_room_but_are_no_workload():
    daemons = Resources(cpu=3000)
    assert planned(idle(3, daemons=daemons), min_nodes=0).fleets[0].demand == 0
    assert planned([node(name, 4, daemons=daemons) for name in "abc"]).fleets[0].demand == 3


def test_gpus_memory_and_disk_each_bound_the_packing():
    for shape in (pod(1, gpu=3), pod(1, memory=60), pod(1, disk=60)):
        assert planned([node(name, shape, gpu=4) for name in "abc"]).fleets[0].demand == 3


def test_a_node_that_states_no_disk_is_not_taken_to_have_none():
    nodes = [node(name, pod(1, disk=1)) for name in "ab"]
    bare = [type(n)(n.shape._replace(allocatable=Resources(9000, 2**40)), 0, n.pods) for n in nodes]
    assert named(planned(bare), "close") == ["a"]


def test_a_pod_that_fits_no_node_keeps_its_own_open_and_no_other():
    assert named(planned([node("over", 12), *idle(3)]), "close") == ["n00", "n01", "n02"]


def test_without_a_surplus_every_node_reopens_at_once():
    nodes = idle(3, tainted=True)
    memory = Memory(tainted_at={n.name: NOW for n in nodes})
    result = planned(nodes, memory=memory, min_nodes=3, taint_cooldown_seconds=300)
    assert len(named(result, "reopen")) == 3


def test_closed_nodes_beyond_the_surplus_reopen():
    result = planned(
        [node("a", tainted=True), node("b", 1, tainted=True), node("c", 2)], min_nodes=2
    )
    assert [(d.node, d.action) for d in result.decisions] == [("b", "reopen")]


def test_a_peak_holds_nodes_open_for_its_window_even_if_its_fleet_is_left_out_meanwhile():
    memory = planned([node(name, 8) for name in "abc"], peak_window_seconds=600).memory
    memory = planned(idle(1, fleet="b"), memory=memory, peak_window_seconds=600).memory
    within = planned(idle(4), memory=memory, now=NOW + 599, peak_window_seconds=600)
    after = planned(idle(4), memory=within.memory, now=NOW + 600, peak_window_seconds=600)
    assert (len(named(within, "close")), len(named(after, "close"))) == (1, 3)
    assert list(after.memory.peaks) == ["a"]


def test_times_from_a_clock_that_ran_ahead_still_run_out():
    memory = Memory({"a": ((NOW + 1e6, 3),)}, {"a": NOW + 1e6}, {"n": NOW + 1e6})
    spans = {"peak_window_seconds": 9, "fleet_cooldown_seconds": 9, "taint_cooldown_seconds": 9}
    memory = planned([], memory=memory, **spans).memory
    assert planned([], memory=memory, now=NOW + 9, **spans).memory == Memory()


def test_young_and_reserved_nodes_are_never_closed_and_reopen_at_once():
    nodes = [node("young", 1, age=60, tainted=True), node("empty", tainted=True), node("b", 1)]
    result = planned([*nodes, node("c", 2)], capacity_reservation_nodes=1)
    assert [(d.node, d.action) for d in result.decisions] == [
        ("empty", "reserve"),
        ("young", "reopen"),
        ("empty", "reopen"),
        ("b", "close"),
    ]


def test_reservation_is_per_pool_and_prefers_idle_then_quiet_then_old_below_the_uptime_limit():
    nodes = [
        node("overdue", age=49 * HOUR),
        node("busy", 5, reserved=True),
        node("recent", 1, last_pod_start=NOW - 1, age=9 * HOUR),
        node("quiet", 1),
        node("quiet-and-old", 1, age=2 * HOUR),
        node("other-pool", 9, labels={names.NODE_POOL: "other"}),
    ]
    result = planned(nodes, capacity_reservation_nodes=1)
    assert named(result, "reserve") == ["quiet-and-old", "other-pool"]
    assert named(result, "release") == ["busy"]


@pytest.mark.parametrize(("rate", "closings"), [(0, 1), (0.07, 7), (0.3, 30), (0.301, 31)])
def test_a_cycle_closes_only_its_share_of_the_surplus(rate, closings):
    result = planned(idle(101), taint_rate=rate)
    assert len(named(result, "close")) == closings
    assert list(causes(result.kept).values()) == ["rate"] * (100 - closings)


def test_between_closings_nodes_still_reopen_but_not_to_make_way():
    nodes = [
        node("young", age=1, tainted=True),
        node("a"),
        node("b", 1, tainted=True),
        node("c", 2),
    ]
    result = planned(nodes, may_taint=False, min_nodes=3)
    assert [(d.node, d.action) for d in result.decisions] == [("young", "reopen")]


def test_room_that_one_closing_counts_on_is_not_promised_to_the_next():
    small = [node(name, 3, cpu=4) for name in ("a", "b")]
    result = planned([*small, node("host", 6), node("young", cpu=64, age=1)])
    assert named(result, "close") == ["a"]
    assert causes(result.kept)["b"] == "fit"


def test_a_closing_that_fails_halfway_gives_its_room_back():
    nodes = [node("a", 3, 3, age=99 * HOUR), node("b", 2, 2, cpu=5), node("host", 6)]
    only_b = [n for n in nodes if n.name != "a"]
    young = node("young", cpu=64, age=1)
    assert named(planned([*only_b, young]), "close") == named(planned([*nodes, young]), "close")


def test_pods_must_match_the_nodes_that_stay_open():
    release = {names.RUNNER_CLASS: "release"}
    nodes = [node("release", pod(1, selector=equal_to(release)), labels=release), node("plain", 2)]
    assert named(planned(nodes), "close") == ["plain"]


def test_a_pod_tied_to_its_host_keeps_it_open():
    tied = pod(1, selector=equal_to({HOSTNAME: "a"}))
    nodes = [node("a", tied, labels={HOSTNAME: "a"}), node("b", 2, labels={HOSTNAME: "b"})]
    assert named(planned(nodes), "close") == ["b"]


def test_a_running_pod_that_matches_no_node_goes_by_its_size():
    nodes = [node(name, 1, taints=(Taint("node-fleet", "a"),)) for name in "ab"]
    assert named(planned(nodes), "close") == ["a"]


def test_a_closed_node_that_is_needed_for_room_waits_out_its_cooldown_and_nothing_closes():
    nodes = [node("closed", 6, tainted=True), node("x", 7), node("young", cpu=64, age=1)]
    nodes.append(node("tiny", cpu=1))
    memory = Memory(tainted_at={"closed": NOW - 299})
    held = planned(nodes, memory=memory, taint_cooldown_seconds=300)
    assert not held.decisions
    assert causes(held.kept)["closed"] == "taint-cooldown"
    later = planned(nodes, memory=held.memory, now=NOW + 1, taint_cooldown_seconds=300)
    assert causes(later.decisions) == {"closed": "fit", "tiny": "surplus"}


def test_the_spare_rule_keeps_the_larger_of_its_count_and_its_share():
    for size, left_open in ((10, 3), (40, 6)):
        result = planned(idle(size), spare_capacity_nodes=3, spare_capacity_ratio=0.15)
        assert size - len(named(result, "close")) == result.fleets[0].spare == left_open


def test_a_fleet_short_of_spares_reopens_its_emptiest_nodes_despite_their_cooldown():
    closed = [node(f"c{load}", load, tainted=True) for load in (3, 1, 2)]
    memory = Memory(tainted_at={n.name: NOW for n in closed})
    nodes = [*closed, node("host", 30, cpu=64)]
    result = planned(nodes, memory=memory, spare_capacity_nodes=2, taint_cooldown_seconds=300)
    assert named(result, "reopen") == ["c1", "c2"]


def test_weakness_14_busy_nodes_close_although_no_node_is_lightly_used():
    nodes = [node(f"n{index}", *[0.5] * 11) for index in range(19)]
    nodes.append(node("old", *[0.5] * 11, age=100 * HOUR))
    result = planned(nodes, spare_capacity_nodes=3, spare_capacity_ratio=0.15, min_nodes=12)
    assert len(named(result, "close")) == 8
    assert named(result, "close")[0] == "old"


def test_a_burst_reopens_the_busiest_nodes_that_it_needs_and_starts_the_cooldown():
    nodes = [node("open", 9), *(node(f"c{load}", load, tainted=True) for load in (1, 2, 3, 8))]
    snapshot = Snapshot(nodes, [waiting(pod(5), name=f"ci/{index}") for index in range(2)])
    result = planning.absorb(snapshot, EAGER, NOW)
    assert causes(result.decisions) == {"c3": "burst", "c2": "burst"}
    assert result.memory.burst_at == {"a": NOW}
    assert snapshot.memory == Memory()


def test_a_burst_that_never_packs_reopens_every_node_that_could_help():
    full = node("full", 10, tainted=True)
    small = node("small", 8, tainted=True)
    nodes = [node("open", 8), full, small, node("c", tainted=True)]
    pending = [waiting(pod(9)), waiting(pod(9)), waiting(pod(2))]
    result = planning.absorb(Snapshot(nodes, pending), EAGER, NOW)
    assert named(result, "reopen") == ["c", "small"]


def test_weakness_13_a_pod_that_an_open_node_can_take_reopens_nothing():
    nodes = [node("closed", tainted=True), *idle(9)]
    result = planned(nodes, [waiting(pod(4))], min_nodes=9)
    assert (result.decisions, result.compatible_pending) == ([], 1)


def test_the_room_that_a_pending_pod_counts_on_is_not_closed():
    nodes = [node("roomy", 1), node("busy", 6), node("young", 60, cpu=64, age=1)]
    result = planned(nodes, [waiting(pod(8), age=5 * HOUR)])
    assert named(result, "close") == []


@pytest.mark.parametrize(
    ("taint", "offers_room"),
    [
        (Taint("node-init.osdc.io/perf-tuning", "true"), True),
        (Taint("karpenter.sh/unregistered", "", "NoExecute"), True),
        (Taint("node.kubernetes.io/not-ready"), True),
        (Taint("acme.io/soft", "", "PreferNoSchedule"), True),
        (Taint("node.kubernetes.io/not-ready", "", "NoExecute"), False),
        (Taint("node.kubernetes.io/unschedulable"), False),
        (Taint("node.kubernetes.io/disk-pressure"), False),
        (Taint("karpenter.sh/disrupted"), False),
        (Taint(names.REFRESH_TAINT, "true"), False),
    ],
)
def test_an_open_node_offers_room_while_it_starts_but_not_while_it_ails(taint, offers_room):
    nodes = [node("open", taints=(taint,)), node("closed", tainted=True)]
    result = planning.absorb(Snapshot(nodes, [waiting(pod(4))]), EAGER, NOW)
    assert named(result, "reopen") == ([] if offers_room else ["closed"])


@pytest.mark.parametrize(
    ("taint", "reopens"),
    [
        (Taint("node.kubernetes.io/memory-pressure"), True),
        (Taint("karpenter.sh/disrupted"), False),
        (Taint("acme.io/dedicated"), False),
    ],
)
def test_a_closed_node_reopens_despite_a_taint_that_passes_but_not_one_that_lasts(taint, reopens):
    snapshot = Snapshot([node("closed", taints=(taint,), tainted=True)], [waiting(pod(4))])
    assert bool(planning.absorb(snapshot, EAGER, NOW).decisions) == reopens


def test_weakness_12_match_fields_picks_the_node_that_it_names():
    def reopened_for(name):
        term = Term(fields=(Requirement("metadata.name", "In", (name,)),))
        snapshot = Snapshot(idle(3, tainted=True), [waiting(pod(1, affinity=(term,)))])
        return named(planning.absorb(snapshot, EAGER, NOW), "reopen")

    assert (reopened_for("n01"), reopened_for("elsewhere")) == (["n01"], [])


def test_nothing_reopens_for_a_pod_that_our_taint_does_not_keep_out_or_on_a_guarded_node():
    tolerant = waiting(pod(1, tolerations=(Toleration(operator="Exists"),)))
    guarded = node("guarded", tainted=True, labels={names.INSTANCE_TYPE: "m7i.large"})
    for snapshot in (
        Snapshot(idle(1, tainted=True), [tolerant]),
        Snapshot([guarded], [waiting(pod(1))]),
    ):
        assert not planning.absorb(snapshot, EAGER, NOW).decisions


def test_pending_pods_count_in_each_fleet_that_could_hold_them_until_they_are_too_old():
    nodes = [*idle(2), *idle(2, "b", fleet="b"), *idle(2, "s", fleet="small", cpu=4)]
    pending = [waiting(pod(8)), waiting(pod(8), age=5 * HOUR)]
    assert [report.demand for report in planned(nodes, pending).fleets] == [1, 1, 0]
    too_young = planned(nodes, pending, pending_pod_min_age_seconds=10)
    assert [report.demand for report in too_young.fleets] == [0, 0, 0]


def test_phantoms_go_to_the_least_used_open_nodes_up_to_their_share_and_count_once():
    nodes = [node("a"), node("b", 1), node("closed", tainted=True)]
    pending = [waiting(pod(2), age=age) for age in (29, 30, 60, 120, 121)]
    result = planned(nodes, pending, spare_capacity_threshold=0.25, min_nodes=2)
    assert {name: len(pods) for name, pods in result.phantoms.items()} == {"a": 1, "b": 1}
    assert (result.fleets[0].demand, result.fleets[0].spare) == (2, 1)


@pytest.mark.parametrize(
    ("since_burst", "needed", "closings"), [(449, 1, 0), (450, 1, 9), (899, 5, 0), (900, 5, 5)]
)
def test_the_fleet_cooldown_is_halved_when_over_half_would_close(since_burst, needed, closings):
    memory = Memory(burst_at={"a": NOW - since_burst})
    result = planned(idle(10), memory=memory, fleet_cooldown_seconds=900, min_nodes=needed)
    assert len(named(result, "close")) == closings
    assert result.fleets[0].cooldown_remaining_seconds == (0 if closings else 1)


def calls_to_plan(size, fleets, sizes):
    """Count work, not time, so that a busy machine changes nothing."""
    shapes = [pod(1 + index % 97 / 50, memory=1 + index % 41) for index in range(sizes)]
    nodes = [
        node(
            f"n{index}",
            *(shapes[(index * 7 + slot) % sizes] for slot in range(index % 3)),
            fleet=f"f{index % fleets}",
            tainted=index % 5 == 0,
        )
        for index in range(size)
    ]
    pending = [waiting(shapes[index % 4], age=index % 200) for index in range(size // 10)]
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        planning.plan(Snapshot(nodes, pending), replace(EAGER, capacity_reservation_nodes=2), NOW)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(("fleets", "sizes"), [(1, 8), (29, 8), (1, 3000)])
def test_weakness_2_the_work_of_a_plan_grows_in_step_with_the_nodes(fleets, sizes):
    assert calls_to_plan(2000, fleets, sizes) <= 7 * calls_to_plan(400, fleets, sizes)


def test_a_plan_that_is_carried_out_leaves_nothing_to_do():
    nodes = [*idle(5), node("busy", 8)]
    first = planned(nodes, capacity_reservation_nodes=1)
    again = planned(carried_out(nodes, first), memory=first.memory, capacity_reservation_nodes=1)
    assert first.decisions and not again.decisions
