"""Choose empty and drifted nodes within a pool's budgets, and drain those that leave."""

from collections.abc import Collection, Sequence

from osdc.model.karpenter import pools
from osdc.model.karpenter.pools import Pool
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.taints import Taint
from osdc.sandbox.stand_ins import cron, reading
from osdc.sandbox.stand_ins.karpenter import machines
from osdc.sandbox.stand_ins.karpenter.machines import Machine
from osdc.sandbox.stand_ins.world import World, log

_DISRUPTED = Taint("karpenter.sh/disrupted").to_manifest()
_DEFAULT_BUDGETS = ({"nodes": "10%"},)


def allowed(node_pool: Manifest, reason: str, nodes: int, now: float) -> int:
    """Return the smallest budget that is active and covers the reason."""
    budgets = [
        pools.budget_allows(budget["nodes"], nodes)
        for budget in dig(node_pool, "spec", "disruption", "budgets") or _DEFAULT_BUDGETS
        if reason in budget.get("reasons", (reason,))
        if "schedule" not in budget
        or now - cron.last_firing(budget["schedule"], now)
        < times.parse_duration(budget["duration"])
    ]
    return min(budgets, default=nodes)


def _grace_period(machine: Machine) -> float:
    return times.parse_duration(machine.claim["spec"].get("terminationGracePeriod", "Never"))


class Disruption:
    def __init__(self, world: World) -> None:
        self._world = world
        self._empty_since: dict[str, float] = {}

    def _reason(self, machine: Machine, pool: Pool) -> str | None:
        world, uid = self._world, reading.uid(machine.claim)
        if machine.workload:
            self._empty_since.pop(uid, None)
        elif world.reached(self._empty_since.setdefault(uid, world.now) + pool.consolidate_after):
            return "Empty"
        if reading.condition(machine.claim, "Drifted").get("status") != "True":
            return None
        shielded = any(map(machines.protected, machine.workload))
        return None if shielded and _grace_period(machine) == float("inf") else "Drifted"

    def choose(
        self, pool: Pool, node_pool: Manifest, members: Sequence[Machine], awaited: Collection[str]
    ) -> None:
        """Delete the NodeClaims that are due. Pending pods count on the `awaited` nodes."""
        world = self._world
        counted = [machine for machine in members if machine.initialized]
        for machine in counted:
            assert machine.node
            reason = None if machine.leaving else self._reason(machine, pool)
            if not reason or machines.protected(machine.node):
                continue
            if reading.name(machine.node) in awaited:
                continue
            leaving = sum(other.leaving for other in counted)
            if leaving < allowed(node_pool, reason, len(counted), world.now):
                log.info("Karpenter: removing %s (%s)", reading.name(machine.node), reason)
                world.delete(machine.claim)
            else:
                world.reached(cron.next_minute(world.now))

    def drain(self, machine: Machine) -> None:
        """Evict what may be evicted, wait for the rest, then let the Node and NodeClaim go."""
        world, node = self._world, machine.node
        self._empty_since.pop(reading.uid(machine.claim), None)
        world.delete(machine.claim)
        if node is None:
            world.release(machine.claim, machines.FINALIZER)
            return
        taints = dig(node, "spec", "taints", default=[])
        if not any(taint["key"] == _DISRUPTED["key"] for taint in taints):
            world.replace_list(node, "spec", "taints", [*taints, _DISRUPTED])
            return
        if not reading.deleting(node):
            world.delete(node)
            return
        asked_at = times.parse_timestamp(machine.claim["metadata"]["deletionTimestamp"])
        overdue = world.reached(asked_at + _grace_period(machine))
        for pod in machine.workload:
            with world.handling(pod):
                if overdue:
                    world.delete(pod)
                elif not machines.protected(pod) and not reading.deleting(pod):
                    world.evict(pod)
        if not machine.workload:
            world.release(node, machines.FINALIZER)
