"""What holds for any fleet."""

import math
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from osdc.agents.compactor import packing
from osdc.model.kube.resources import NOTHING
from tests.support.compactor_plans import (
    HOUR,
    NOW,
    carried_out,
    named,
    node,
    planned,
    pod,
    waiting,
)

SHAPES = [pod(1, 4), pod(2, 30), pod(3, 8), pod(5, 50), pod(8, 16), pod(2, 8, gpu=1)]
shapes = st.sampled_from(SHAPES)
pending_pods = st.lists(st.builds(waiting, shapes, st.sampled_from([200, 5 * HOUR])), max_size=4)
tunings = st.fixed_dictionaries(
    {
        "taint_rate": st.sampled_from([0, 0.3, 1]),
        "min_nodes": st.integers(0, 2),
        "spare_capacity_nodes": st.integers(0, 3),
        "spare_capacity_ratio": st.sampled_from([0, 0.25]),
        "capacity_reservation_nodes": st.integers(0, 1),
    }
)


@st.composite
def fleets(draw, most=9):
    nodes = []
    for index in range(draw(st.integers(1, most))):
        size = {"cpu": draw(st.sampled_from([4, 10, 16])), "gpu": draw(st.sampled_from([0, 0, 2]))}
        free, pods = node("empty", **size).free, []
        for shape in draw(st.lists(shapes, max_size=3)):
            if shape.requests.fits_in(free):
                free = free.minus(shape.requests)
                pods.append(shape)
        age = draw(st.sampled_from([HOUR, HOUR, HOUR, 1, 99 * HOUR]))
        nodes.append(node(f"n{index}", *pods, age=age, tainted=draw(st.booleans()), **size))
    return nodes


def can_hold(rooms, sizes):
    """Try every placement."""
    if not sizes:
        return True
    return any(
        can_hold([*rooms[:index], room.minus(sizes[0]), *rooms[index + 1 :]], sizes[1:])
        for index, room in enumerate(rooms)
        if sizes[0].fits_in(room) and room not in rooms[:index]
    )


@settings(max_examples=200)
@given(fleets(), pending_pods, tunings)
def test_the_open_nodes_can_always_hold_the_workload(nodes, pending, tuning):
    after = carried_out(nodes, planned(nodes, pending, **tuning))
    moving = sorted((p.requests for n in after if n.tainted for p in n.pods), reverse=True)
    assert can_hold([n.free for n in after if not n.tainted], moving)


@settings(max_examples=200)
@given(fleets(20), pending_pods, tunings)
def test_the_surplus_rate_and_spare_rules_hold(nodes, pending, tuning):
    result = planned(nodes, pending, **tuning)
    after, (report,) = carried_out(nodes, result), result.fleets
    assert sum(n.tainted for n in after) == report.closed <= report.surplus
    assert report.surplus <= max(0, len(nodes) - tuning["min_nodes"])
    assert len(named(result, "close")) <= max(1, math.ceil(report.surplus * tuning["taint_rate"]))
    assert not any(n.tainted for n in after if n.reserved or n.created_at > NOW - 900)
    required = max(
        tuning["spare_capacity_nodes"], math.ceil(len(nodes) * tuning["spare_capacity_ratio"])
    )
    light = [n for n in after if n.utilisation <= 0.4]
    assert sum(not n.tainted for n in light) >= min(required, len(light))
    assert all(decision.reason for decision in result.decisions)
    assert len({(d.node, d.cause == "reservation") for d in result.decisions}) == len(
        result.decisions
    )


@settings(max_examples=200)
@given(fleets(14), pending_pods, tunings)
def test_a_steady_load_reaches_a_steady_state_without_flapping(nodes, pending, tuning):
    memory, changes = None, Counter()
    for cycle in range(2 * len(nodes) + 2):
        result = planned(nodes, pending, memory, NOW + cycle, **tuning)
        nodes, memory = carried_out(nodes, result), result.memory
        changes.update((decision.node, decision.action) for decision in result.decisions)
    assert not result.decisions
    assert max(changes.values(), default=0) <= 1


@given(fleets(20), pending_pods, tunings, st.randoms())
def test_the_order_of_the_nodes_does_not_matter(nodes, pending, tuning, random):
    shuffled = random.sample(nodes, len(nodes))
    one, other = planned(nodes, pending, **tuning), planned(shuffled, pending, **tuning)
    assert sorted(one.decisions) == sorted(other.decisions)


@settings(max_examples=200)
@given(fleets(12), st.lists(shapes, max_size=30))
def test_demand_is_that_of_plain_first_fit(nodes, pods):
    rooms = [n.empty for n in sorted(nodes, key=lambda n: (-n.shape.allocatable.cpu, n.name))]
    used, left_over = [NOTHING] * len(rooms), 0
    for size in sorted((p.requests for p in pods), key=packing.largest_first):
        fitting = (i for i, room in enumerate(rooms) if used[i].plus(size).fits_in(room))
        if (index := next(fitting, None)) is None:
            left_over += 1
        else:
            used[index] = used[index].plus(size)
    expected = min(len(nodes), sum(map(any, used)) + left_over)
    assert packing.nodes_needed(Counter(p.requests for p in pods), nodes) == expected
