"""Which nodes Karpenter launches for a set of pods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from osdc.capacity.setup import Machine, Runner, Setup
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape

Rooms = Counter[tuple[Machine, Resources]]
"""How many nodes of each machine have so much free."""


class Demand(NamedTuple):
    requests: Resources
    pods: int
    machines: Sequence[Machine]
    """Those that can hold such a pod, heaviest first. Not empty."""


def launches(demands: Iterable[Demand], coming: Mapping[Machine, int]) -> Counter[Machine]:
    """Place pods largest first: on a coming node, else on a new one of the heaviest pool."""
    rooms: Rooms = Counter({(machine, machine.free): n for machine, n in coming.items() if n})
    new: Counter[Machine] = Counter()
    for demand in sorted(demands, key=lambda d: (-d.requests.cpu, -d.requests.memory)):
        left = demand.pods
        for room in [room for room in rooms if room[0] in demand.machines]:
            left = _fill(rooms, room, demand.requests, left)
        if left:
            machine = demand.machines[0]
            nodes = -(-left // demand.requests.copies_in(machine.free))
            new[machine] += nodes
            rooms[machine, machine.free] += nodes
            _fill(rooms, (machine, machine.free), demand.requests, left)
    return new


def _fill(rooms: Rooms, room: tuple[Machine, Resources], requests: Resources, pods: int) -> int:
    """Put pods on the nodes that have this room, and return how many are left."""
    machine, free = room
    each = requests.copies_in(free)
    while each and pods and rooms[room]:
        each = min(each, pods)
        nodes = min(rooms[room], pods // each)
        rooms[room] -= nodes
        rooms[machine, free.minus(requests.times(each))] += nodes
        pods -= nodes * each
    return pods


class Peak(NamedTuple):
    """Every runner at its peak at once."""

    nodes: Counter[Machine]
    jobs: dict[str, int]
    """Per runner, what runs: its peak, its cap, or 0 if no pool holds its pods."""
    wanted: dict[str, int]

    @property
    def usd_per_hour(self) -> float:
        return sum(machine.usd_per_hour * nodes for machine, nodes in self.nodes.items())


def at_peak(setup: Setup, peaks: Mapping[str, int]) -> Peak:
    wanted: Counter[Runner] = Counter()
    for label, runner in setup.runners_for(peaks).items():
        wanted[runner] += peaks[label]
    hosts = {pod: setup.machines_for(pod) for pod in {p for r in wanted for p in (r.job, r.pod)}}
    pods: Counter[PodShape] = Counter()
    running = {}
    for runner, peak in wanted.items():
        cap = runner.cap if hosts[runner.job] and hosts[runner.pod] else 0
        running[runner.name] = jobs = peak if cap is None else min(peak, cap)
        pods[runner.job] += jobs
        pods[runner.pod] += jobs
    demands = [Demand(pod.requests, count, hosts[pod]) for pod, count in pods.items() if count]
    return Peak(launches(demands, {}), running, {r.name: peak for r, peak in wanted.items()})
