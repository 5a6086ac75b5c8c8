"""Choose empty and drifted nodes within a pool's budgets, and drain those that leave."""

import math
from collections.abc import Collection, Iterator, Sequence

import msgspec

from osdc.model import cron, names
from osdc.model.karpenter import budgets
from osdc.model.karpenter.budgets import Reason
from osdc.model.karpenter.pools import Pool
from osdc.model.kube import times
from osdc.model.kube.taints import Taint
from osdc.sandbox.stand_ins.karpenter.nodes import FINALIZER, StateNode
from osdc.sandbox.stand_ins.world import World, log


class Disruption:
    def __init__(self, world: World) -> None:
        self._world = world
        self._empty_since: dict[str, float] = {}

    def _reasons(self, state: StateNode, pool: Pool) -> Iterator[Reason]:
        world, claim = self._world, state.claim
        if any(pod.reschedulable for pod in state.pods):
            self._empty_since.pop(claim.uid, None)
        elif world.reached(
            self._empty_since.setdefault(claim.uid, world.now) + pool.consolidate_after
        ):
            yield "Empty"
        if claim.status.holds("Drifted") and (
            claim.grace_period < math.inf
            or all(world.reached(pod.do_not_disrupt_until) for pod in state.pods)
        ):
            yield "Drifted"

    def choose(self, pool: Pool, members: Sequence[StateNode], nominated: Collection[str]) -> None:
        """Delete the NodeClaims that are due. Pending pods count on the `nominated` nodes."""
        world = self._world
        counted = [(state, state.node) for state in members if state.node and state.initialized]
        for state, node in counted:
            for reason in self._reasons(state, pool):
                if state.leaving or node.do_not_disrupt or node.name in nominated:
                    break
                disrupted = sum(other.leaving or not its.ready for other, its in counted)
                if disrupted < budgets.allowed(pool.budgets, reason, len(counted), world.now):
                    log.info("Karpenter: removing %s (%s)", node.name, reason)
                    world.delete(state.claim)
                else:
                    world.reached(cron.next_minute(world.now))

    def drain(self, state: StateNode) -> None:
        """Evict what may be evicted, wait for the rest, then let the Node and NodeClaim go."""
        world, claim, node = self._world, state.claim, state.node
        self._empty_since.pop(claim.uid, None)
        world.delete(claim)
        if node is None:
            world.release(claim, FINALIZER)
            return
        if not node.taint(names.DISRUPTED_TAINT):
            disrupted = Taint(names.DISRUPTED_TAINT).to_manifest()
            taints = [*msgspec.to_builtins(node.spec.taints), disrupted]
            world.replace_list(node, "spec", "taints", taints)
            return
        if not node.deleting:
            world.delete(node)
            return
        asked_at = times.parse_timestamp(claim.metadata.deletion_timestamp)
        overdue = world.reached(asked_at + claim.grace_period)
        workload = [pod for pod in state.pods if not pod.is_daemon]
        for pod in workload:
            with world.handling(pod):
                if overdue:
                    world.delete(pod)
                elif world.reached(pod.do_not_disrupt_until) and not pod.deleting:
                    world.evict(pod)
        if not workload:
            world.release(node, FINALIZER)
