"""kube-scheduler: scores by CPU and memory, breaks ties at random, and preempts placeholders."""

import heapq
from collections.abc import Callable
from itertools import count
from random import Random

from osdc.capacity.setup import Machine
from osdc.capacity.simulation.clock import Clock
from osdc.capacity.simulation.cluster import Kind, Level, Node, Pod, Pool
from osdc.capacity.simulation.meter import Meter
from osdc.model.kube.resources import Resources


def _fullness(machine: Machine, free: Resources) -> float:
    whole = machine.allocatable
    return 2 - free.cpu / whole.cpu - free.memory / whole.memory


class Scheduler:
    def __init__(self, clock: Clock, meter: Meter, seed: int) -> None:
        self.on_pending: list[Callable[[Kind], None]] = []
        self.on_change: list[Callable[[Node], None]] = []
        """Called when a node has gained or lost a pod."""
        self._clock = clock
        self._meter = meter
        self._random = Random(seed).random
        self._level_ages = count()

    def submit(self, pod: Pod) -> None:
        kind = pod.kind
        if node := self._best_node(kind):
            self._bind(pod, node)
        elif not pod.on_bound or not self._preempt_for(pod):
            (kind.pending if pod.on_bound else kind.pending_placeholders).append(pod)
            for notify in self.on_pending:
                notify(kind)

    def delete(self, pod: Pod) -> None:
        if node := pod.node:
            self._unbind(pod, node)
            self._seat_pending(node.pool)
        else:
            (pod.kind.pending if pod.on_bound else pod.kind.pending_placeholders).remove(pod)

    def evict(self, placeholder: Pod) -> None:
        """Move a placeholder off a node that takes no more pods."""
        self.delete(placeholder)
        placeholder.created_at = self._clock.now
        self.submit(placeholder)

    def open(self, *nodes: Node) -> None:
        for node in nodes:
            self._enter(node)
        for pool in dict.fromkeys(node.pool for node in nodes):
            self._seat_pending(pool)

    def close(self, node: Node) -> None:
        if node.place >= 0:
            nodes = node.level.nodes
            last = nodes.pop()
            if last is not node:
                nodes[node.place], last.place = last, node.place
            node.place = -1

    def level(self, pool: Pool, free: Resources) -> Level:
        if free not in pool.levels:
            level = pool.levels[free] = Level(free)
            for kind in pool.kinds:
                if kind.shape.requests.fits_in(free):
                    fullness = _fullness(pool.machine, free.minus(kind.shape.requests))
                    rank = -fullness if kind.packs else fullness
                    level.choices.append((kind, (rank, next(self._level_ages), level)))
        return pool.levels[free]

    def _enter(self, node: Node) -> None:
        level = node.level
        node.place = len(level.nodes)
        level.nodes.append(node)
        if not node.place:
            for kind, choice in level.choices:
                if level not in kind.listed:
                    kind.listed.add(level)
                    heapq.heappush(kind.choices, choice)

    def _best_node(self, kind: Kind) -> Node | None:
        choices = kind.choices
        while choices:
            if nodes := choices[0][2].nodes:
                return nodes[int(self._random() * len(nodes))]
            kind.listed.remove(heapq.heappop(choices)[2])
        return None

    def _seat_pending(self, pool: Pool) -> None:
        """Seat the oldest pods first, and placeholders last."""
        queues = [
            queue for k in pool.kinds for queue in (k.pending, k.pending_placeholders) if queue
        ]
        while queues:
            queues.sort(key=lambda queue: (not queue[0].on_bound, queue[0].created_at))
            node = self._best_node(queues[0][0].kind)
            if node:
                self._bind(queues[0].popleft(), node)
            if not node or not queues[0]:
                del queues[0]

    def _preempt_for(self, pod: Pod) -> bool:
        for victim in pod.kind.placeholders:
            if (node := victim.node) and node.place >= 0:
                self._unbind(victim, node)
                self._bind(pod, node)
                victim.created_at = self._clock.now
                self.submit(victim)
                return True
        return False

    def _bind(self, pod: Pod, node: Node) -> None:
        kind, level = pod.kind, node.level
        if kind not in level.fuller:
            level.fuller[kind] = self.level(node.pool, level.free.minus(kind.shape.requests))
        pod.node = node
        pod.bound_at = node.last_pod_start = self._clock.now
        node.pods.append(pod)
        if pod.on_bound:
            node.protected_pods += 1
            pod.on_bound(node)
        else:
            kind.placeholders[pod] = None
        self._move(node, level.fuller[kind])

    def _unbind(self, pod: Pod, node: Node) -> None:
        kind, level = pod.kind, node.level
        if kind not in level.emptier:
            level.emptier[kind] = self.level(node.pool, level.free.plus(kind.shape.requests))
        self._meter.held(pod, node.pool.machine)
        pod.node = None
        node.pods.remove(pod)
        if pod.on_bound:
            node.protected_pods -= 1
        else:
            del kind.placeholders[pod]
        self._move(node, level.emptier[kind])

    def _move(self, node: Node, level: Level) -> None:
        is_open = node.place >= 0
        self.close(node)
        node.level = level
        if is_open:
            self._enter(node)
        for notify in self.on_change:
            notify(node)
