"""The scenarios, in order. Each starts from the nodes and pods that the one before left."""

from collections.abc import Callable
from contextlib import ExitStack

from osdc.agents.compactor import scope
from osdc.agents.compactor.service import Replica
from osdc.clients.kube import kinds
from osdc.model import names, wording
from osdc.verify.compactor.stage import NODES, SCOPE_RESERVED, Failed, Stage, wait_for

_ONE_PER_NODE = 0.55
_LAUNCH_SECONDS = 1200
_REMOVAL_SECONDS = 600
_CYCLES = 3
_PODS = [f"job-{number}" for number in range(NODES)]


def _await_cycles(*replicas: Replica) -> None:
    def cycles() -> float:
        return sum(replica.metrics.successes() for replica in replicas)

    target = cycles() + _CYCLES
    wait_for(f"{_CYCLES} successful cycles", lambda: cycles() >= target)


def _expect(what: str, found: set[str], wanted: set[str]) -> None:
    if found != wanted:
        seen, due = (wording.listing(sorted(nodes)) or "none" for nodes in (found, wanted))
        raise Failed(f"{what}: {seen}, but expected {due}")


def _idle(stage: Stage) -> set[str]:
    return stage.nodes().keys() - {stage.node_of(_PODS[0])}


def _await_idle_tainted(stage: Stage) -> None:
    wait_for("the empty nodes to be tainted", lambda: stage.tainted() == _idle(stage))


def busy_fleet(stage: Stage) -> None:
    """A fleet that needs all its nodes stays untainted"""
    for pod in _PODS:
        stage.add_pod(pod, _ONE_PER_NODE)
    wait_for(
        f"Karpenter to launch {NODES} nodes",
        lambda: all(map(stage.node_of, _PODS)),
        _LAUNCH_SECONDS,
    )
    with stage.compactor() as replica:
        _await_cycles(replica)
        _expect("tainted nodes", stage.tainted(), set())


def surplus(stage: Stage) -> None:
    """Surplus nodes are tainted with an Event, and untainted when the compactor stops"""

    def explained() -> set[str]:
        events = stage.client.list_objects(
            kinds.EVENT, scope.EVENT_NAMESPACE, fields="reason=CompactorClosed"
        )
        return {event["involvedObject"]["name"] for event in events}

    with stage.compactor():
        for pod in _PODS[1:]:
            stage.remove_pod(pod)
        _await_idle_tainted(stage)
        wait_for("an Event on each tainted node", lambda: _idle(stage) <= explained())
    _expect("tainted nodes after the stop", stage.tainted(), set())


def burst(stage: Stage) -> None:
    """A pending pod untaints one node without waiting for the interval"""
    with stage.compactor(interval_seconds=3600, taint_rate=1):
        _await_idle_tainted(stage)
        idle = _idle(stage)
        stage.add_pod("burst", _ONE_PER_NODE)
        wait_for("the pending pod to get a node", lambda: stage.node_of("burst"))
        _expect("tainted nodes", stage.tainted(), idle - {stage.node_of("burst")})
        stage.remove_pod("burst")


def young_nodes(stage: Stage) -> None:
    """Young nodes stay untainted"""
    with stage.compactor(min_node_age_seconds=86400) as replica:
        _await_cycles(replica)
        _expect("tainted nodes", stage.tainted(), set())


def spare_node(stage: Stage) -> None:
    """A spare node stays untainted"""
    with stage.compactor(spare_capacity_nodes=1) as replica:
        wait_for("a node to be tainted", stage.tainted)
        _await_cycles(replica)
        if not _idle(stage) - stage.tainted():
            raise Failed("no empty node was left untainted")


def reservation(stage: Stage) -> None:
    """A reserved node is do-not-disrupt and untainted, and is released at the stop"""
    with stage.compactor(capacity_reservation_nodes=1):
        wait_for("a reservation", lambda: stage.annotated(SCOPE_RESERVED))
        reserved = stage.annotated(SCOPE_RESERVED)
        _expect("do-not-disrupt nodes", stage.annotated(names.DO_NOT_DISRUPT), reserved)
        wait_for(
            "the other empty node to be tainted", lambda: stage.tainted() == _idle(stage) - reserved
        )
    _expect("do-not-disrupt nodes after the stop", stage.annotated(names.DO_NOT_DISRUPT), set())


def dry_run(stage: Stage) -> None:
    """A dry run changes no node"""
    with stage.compactor(dry_run=True, capacity_reservation_nodes=1) as replica:
        _await_cycles(replica)
        _expect("marked nodes", stage.tainted() | stage.annotated(SCOPE_RESERVED), set())


def handover(stage: Stage) -> None:
    """A standby takes over and no node is untainted"""
    with ExitStack() as later:
        with stage.compactor() as leader:
            _await_idle_tainted(stage)
            standby = later.enter_context(stage.compactor())
            wait_for("the standby to announce itself", leader.has_standby)
        _await_cycles(standby)
        _expect("tainted nodes", stage.tainted(), _idle(stage))
        if leader.metrics.untaints() or standby.metrics.untaints():
            raise Failed("nodes were untainted during the handover")


def removal(stage: Stage) -> None:
    """Karpenter removes the tainted nodes, and the running pod stays"""
    with stage.compactor():
        _await_idle_tainted(stage)
        busy = {stage.node_of(_PODS[0])}
        stage.let_empty_nodes_go()
        wait_for("the tainted nodes to go", lambda: len(stage.nodes()) <= 1, _REMOVAL_SECONDS)
        _expect("nodes", set(stage.nodes()), busy)


ALL: tuple[Callable[[Stage], None], ...] = (
    busy_fleet,
    surplus,
    burst,
    young_nodes,
    spare_node,
    reservation,
    dry_run,
    handover,
    removal,
)
