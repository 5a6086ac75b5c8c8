"""Pending pods: simulate their scheduling, and untaint nodes for those that fit nowhere."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from osdc.agents.compactor import packing, snapshot
from osdc.agents.compactor.decisions import UNTAINT, Decision
from osdc.agents.compactor.packing import Need, Needs, Rules
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.snapshot import Node, PendingPod
from osdc.model.kube import resources, taints
from osdc.model.kube.resources import Resources
from osdc.model.kube.taints import Taint

_PHANTOM_AGES = (30, 120)
_PHANTOM_SHARE = 0.3


class _Queue(NamedTuple):
    """Equal pods, and the nodes that they match."""

    need: Need
    nodes: Sequence[Node]
    pods: list[PendingPod]


class Simulation:
    """Where the pending pods would go."""

    def __init__(
        self, nodes: Sequence[Node], pods: Iterable[PendingPod], settings: Settings, now: float
    ) -> None:
        self.needs = Needs()
        self.nominees: dict[str, list[Need]] = {}
        """Per node, the pending pods that count on its free capacity."""
        self.phantoms: dict[str, list[Resources]] = {}
        """Per node, those of its nominees that also raise its utilisation."""
        self.untainted: dict[Node, Decision] = {}
        self._free: dict[Node, Resources] = {}
        self._phantom_load: dict[Node, Resources] = {}
        self._settings = settings
        self._now = now
        self._queues = self._queue_up(nodes, pods)
        for queue in self._queues:
            self._place_phantoms(queue)
        overflowing = [queue for queue in self._queues if not self._schedule(queue)]
        self._untaint_all(
            {node.fleet for queue in overflowing for node in self._tainted_for(queue)}
        )

    def utilisation(self, node: Node) -> float:
        load = self._phantom_load.get(node)
        if load is None:
            return node.utilisation
        return snapshot.utilisation(node.workload.plus(load), node.shape.allocatable)

    def demand(self) -> dict[str, Counter[Resources]]:
        """Return, per fleet, the pending pods that it may have to hold."""
        sizes: dict[str, Counter[Resources]] = defaultdict(Counter)
        oldest = self._now - self._settings.pending_pod_max_age_seconds
        for need, nodes, pods in self._queues:
            if count := sum(pod.created_at >= oldest for pod in pods):
                for fleet in {node.fleet for node in nodes if need.requests.fits_in(node.empty)}:
                    sizes[fleet][need.requests] += count
        for node in self._phantom_load:
            sizes[node.fleet].update(self.phantoms[node.name])
        return sizes

    def compatible(self) -> int:
        return sum(len(queue.pods) for queue in self._queues if any(self._tainted_for(queue)))

    def _queue_up(self, nodes: Sequence[Node], pods: Iterable[PendingPod]) -> list[_Queue]:
        queues: dict[Need, _Queue] = {}
        matching: dict[Rules, list[Node]] = {}
        for pod in pods:
            # A pod may seem to come from the future, by the API server's clock.
            if max(0.0, self._now - pod.created_at) < self._settings.pending_pod_min_age_seconds:
                continue
            need = self.needs.of(pod.shape)
            if need not in queues:
                rules = self.needs.rules(pod.shape)
                if rules not in matching:
                    matching[rules] = sorted(filter(rules.admit, nodes), key=_scheduling_order)
                queues[need] = _Queue(need, matching[rules], [])
            queues[need].pods.append(pod)
        return sorted(queues.values(), key=lambda queue: packing.largest_first(queue.need.requests))

    def _place_phantoms(self, queue: _Queue) -> None:
        youngest, oldest = _PHANTOM_AGES
        due = [pod for pod in queue.pods if youngest <= self._now - pod.created_at <= oldest]
        if not due:
            return
        requests = queue.need.requests
        least_used = [
            (self.utilisation(node), index)
            for index, node in enumerate(queue.nodes)
            if node.usable and not node.tainted
        ]
        heapq.heapify(least_used)
        placed = set()
        while due and least_used:
            index = heapq.heappop(least_used)[1]
            node = queue.nodes[index]
            load = self._phantom_load.get(node, resources.NOTHING).plus(requests)
            within_share = snapshot.utilisation(load, node.shape.allocatable) <= _PHANTOM_SHARE
            if within_share and requests.fits_in(self._free.get(node, node.free_now)):
                self._book(node, queue.need, 1)
                self._phantom_load[node] = load
                self.phantoms.setdefault(node.name, []).append(requests)
                placed.add(id(due.pop()))
                heapq.heappush(least_used, (self.utilisation(node), index))
        queue.pods[:] = (pod for pod in queue.pods if id(pod) not in placed)

    def _schedule(self, queue: _Queue) -> bool:
        """Tell whether every pod found a node."""
        need, nodes, pods = queue
        left = len(pods)
        for node in nodes:
            if not left:
                break
            free = self._free.get(node, node.free_now)
            if not need.requests.fits_in(free) or not node.usable:
                continue
            if node.tainted and self._kept_out(pods[0]):
                if node.guarded:
                    continue
                self._untaint(node, f"the pending pod {pods[-left].name} fits no untainted node")
            copies = packing.copies_that_fit(need.requests, free, left)
            self._book(node, need, copies)
            left -= copies
        return not left

    def _untaint_all(self, fleets: set[str]) -> None:
        for queue in self._queues if fleets else ():
            for node in self._tainted_for(queue):
                if node.fleet in fleets:
                    self._untaint(
                        node, "the pending pods need more than all the tainted nodes offer"
                    )

    def _tainted_for(self, queue: _Queue) -> Iterable[Node]:
        if not queue.pods or not self._kept_out(queue.pods[0]):
            return ()
        fits_in = queue.need.requests.fits_in
        return (n for n in queue.nodes if n.tainted and not n.guarded and fits_in(n.free_now))

    def _kept_out(self, pod: PendingPod) -> bool:
        ours = Taint(self._settings.taint_key, "true")
        return taints.first_untolerated((ours,), pod.shape.tolerations) is not None

    def _untaint(self, node: Node, reason: str) -> None:
        self.untainted.setdefault(node, Decision(node.name, UNTAINT, "burst", reason))

    def _book(self, node: Node, need: Need, copies: int) -> None:
        self._free[node] = self._free.get(node, node.free_now).minus(need.requests.times(copies))
        self.nominees.setdefault(node.name, []).extend([need] * copies)


def _scheduling_order(node: Node) -> tuple[bool, float, str]:
    return node.tainted, -node.utilisation, node.name
