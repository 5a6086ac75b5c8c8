"""Snapshots for tests of the compactor's plan."""

import copy
from dataclasses import replace

from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.planning import plan
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.snapshot import Node, PendingPod, Snapshot
from osdc.model import names
from osdc.model.kube.quantities import GI
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import NodeShape, PodShape

NOW = 1_000_000.0
HOUR = 3600

# Every damping rule is off, so that a test turns on only the one that it is about.
EAGER = Settings(
    taint_rate=1,
    spare_capacity_nodes=0,
    spare_capacity_ratio=0,
    peak_window_seconds=0,
    fleet_cooldown_seconds=0,
    taint_cooldown_seconds=0,
)


def pod(cpu, memory=1, gpu=0, disk=0, **rules):
    return PodShape(Resources(int(cpu * 1000), memory * GI, disk * GI, gpu, 1), **rules)


def waiting(shape, age=0, name="ci/job"):
    return PendingPod(name, shape, NOW - age)


def node(name, *pods, cpu=10, gpu=0, fleet="a", age=HOUR, labels=None, taints=(), **more):
    """Build a node. A number among `pods` is a pod of so many cores."""
    labels = {names.NODE_POOL: f"{fleet}-pool", names.FLEET: fleet, **(labels or {})}
    shape = NodeShape(name, labels, taints, Resources(cpu * 1000, 100 * GI, 100 * GI, gpu, 110))
    return Node(shape, NOW - age, [p if isinstance(p, PodShape) else pod(p) for p in pods], **more)


def planned(nodes, pending=(), memory=None, now=NOW, may_taint=True, **settings):
    snapshot = Snapshot(nodes, pending, memory or Memory())
    return plan(snapshot, replace(EAGER, **settings), now, may_taint=may_taint)


def named(result, action):
    return [decision.node for decision in result.decisions if decision.action == action]


def carried_out(nodes, result):
    changed = {n.name: copy.copy(n) for n in nodes}
    for name, action, *_ in result.decisions:
        mark = "tainted" if action in ("close", "reopen") else "reserved"
        setattr(changed[name], mark, action in ("close", "reserve"))
    return list(changed.values())
