"""Karpenter: launches nodes for batches of pending pods, and removes idle and drifted ones."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from math import inf

from osdc.capacity import packing
from osdc.capacity.setup import Machine, Timings
from osdc.capacity.simulation.clock import Clock
from osdc.capacity.simulation.cluster import Kind, Node, Pool
from osdc.capacity.simulation.meter import Meter
from osdc.capacity.simulation.scheduler import Scheduler

_DRIFT_POLL_SECONDS = 10


class Karpenter:
    def __init__(
        self,
        pools: Mapping[Machine, Pool],
        kinds: Sequence[Kind],
        timings: Timings,
        clock: Clock,
        scheduler: Scheduler,
        meter: Meter,
    ) -> None:
        self.nodes: dict[Node, None] = {}
        self.before_batch: list[Callable[[], None]] = []
        self.on_change: list[Callable[[Node], None]] = []
        """Called when a node has become ready, or has begun to leave."""
        self._pools = pools
        self._kinds = [kind for kind in kinds if kind.machines]
        self._timings = timings
        self._clock = clock
        self._scheduler = scheduler
        self._meter = meter
        self._batching = False
        self._numbers = count()
        scheduler.on_pending.append(self._begin_batch)
        scheduler.on_change.append(self.reconsider)

    def drift(self, _: object = None) -> None:
        """Mark every node as out of date, as a change to the EC2NodeClasses does."""
        for node in self.nodes:
            node.drifted = True
            self.reconsider(node)

    def reconsider(self, node: Node) -> None:
        """Start the node's timer afresh. A runner or job pod blocks even drift."""
        node.idle_spell += 1
        node.pool.due.pop(node, None)
        if node.protected_pods or node.reserved or not node.ready:
            return
        if node.drifted:
            self._clock.after(_DRIFT_POLL_SECONDS, self._come_due, (node, node.idle_spell))
        elif not node.pods:
            delay = node.pool.machine.offer.pool.consolidate_after
            self._clock.after(delay, self._come_due, (node, node.idle_spell))

    def write_off_lasting_nodes(self) -> None:
        """End the bill of every node that would stay for ever."""
        for node in list(self.nodes):
            rules = node.pool.machine.offer.pool
            if node.reserved or rules.consolidate_after == inf or not rules.disruptions_allowed(1):
                self._end_bill(node)

    def _end_bill(self, node: Node) -> None:
        if node in self.nodes:
            del self.nodes[node]
            self._meter.removed(node)

    def _begin_batch(self, _: object) -> None:
        if not self._batching:
            self._batching = True
            self._clock.after(self._timings.batch, self._provision, None)

    def _provision(self, _: object) -> None:
        for notify in self.before_batch:
            notify()
        self._batching = False
        demands = [
            packing.Demand(kind.shape.requests, pods, kind.machines)
            for kind in self._kinds
            if (pods := len(kind.pending) + len(kind.pending_placeholders))
        ]
        coming = {m: self._pools[m].launching for demand in demands for m in demand.machines}
        for machine, nodes in packing.launches(demands, coming).items():
            for _ in range(nodes):
                self._launch(self._pools[machine])
        if demands:
            # Other pods may take the room that was meant for these.
            self._begin_batch(None)

    def _boot_seconds(self, pool: Pool) -> float:
        timings = self._timings
        tainted = pool.machine.offer.pool.startup_taints
        return timings.launch + (timings.startup_taints + timings.git_cache_sync if tainted else 0)

    def _launch(self, pool: Pool) -> None:
        level = self._scheduler.level(pool, pool.machine.free)
        node = Node(f"node-{next(self._numbers)}", pool, level, self._clock.now)
        self.nodes[node] = None
        pool.launching += 1
        self._meter.launched(node)
        self._clock.after(self._boot_seconds(pool), self._become_ready, node)

    def _become_ready(self, node: Node) -> None:
        node.ready = True
        node.pool.launching -= 1
        node.pool.ready += 1
        for notify in self.on_change:
            notify(node)
        self._scheduler.open(node)
        if not node.pods:
            self.reconsider(node)
        self._disrupt(node.pool)

    def _come_due(self, timer: tuple[Node, int]) -> None:
        node, spell = timer
        if spell == node.idle_spell:
            node.pool.due[node] = None
            self._disrupt(node.pool)

    def _disrupt(self, pool: Pool) -> None:
        while pool.due and pool.leaving < pool.machine.offer.pool.disruptions_allowed(pool.ready):
            node = next(iter(pool.due))
            del pool.due[node]
            pool.leaving += 1
            node.ready = False
            self._scheduler.close(node)
            for notify in self.on_change:
                notify(node)
            # A node with placeholders stays, cordoned, until its replacement is ready.
            replacement = self._boot_seconds(pool) if node.pods else 0
            for placeholder in list(node.pods):
                self._scheduler.evict(placeholder)
            self._clock.after(replacement + self._timings.termination, self._remove, node)

    def _remove(self, node: Node) -> None:
        self._end_bill(node)
        node.pool.leaving -= 1
        node.pool.ready -= 1
        self._disrupt(node.pool)
