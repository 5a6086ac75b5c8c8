"""Which nodes Karpenter launches for a set of pods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from osdc.capacity.setup import PricedOffering, Runner, Setup
from osdc.model.karpenter.limits import Usage
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape

Nodes = Counter[tuple[PricedOffering, Resources]]
"""How many nodes of each offering have so much free."""


class Demand(NamedTuple):
    requests: Resources
    pods: int
    offerings: Sequence[PricedOffering]
    """Those that can hold such a pod, as Karpenter tries them."""


def launches(
    demands: Iterable[Demand],
    coming: Mapping[PricedOffering, int],
    usage: dict[str, Usage] | None = None,
) -> Counter[PricedOffering]:
    """Place pods largest first: on a coming node, else on a new one of the first pool that can.

    Limits hold only if each pool's `usage` is given, to which the launches are then added.
    """
    nodes: Nodes = Counter({(offering, offering.free): n for offering, n in coming.items() if n})
    new: Counter[PricedOffering] = Counter()
    for demand in sorted(demands, key=lambda d: (-d.requests.cpu, -d.requests.memory)):
        left = demand.pods
        for alike in [alike for alike in nodes if alike[0] in demand.offerings]:
            left = _fill(nodes, alike, demand.requests, left)
        for offering in demand.offerings:
            if not left:
                break
            wanted = -(-left // demand.requests.copies_in(offering.free))
            if count := wanted if usage is None else offering.launch(usage, wanted):
                new[offering] += count
                nodes[offering, offering.free] += count
                left = _fill(nodes, (offering, offering.free), demand.requests, left)
    return new


def _fill(
    nodes: Nodes, alike: tuple[PricedOffering, Resources], requests: Resources, pods: int
) -> int:
    """Put pods on the nodes that are alike, and return how many are left."""
    offering, free = alike
    each = requests.copies_in(free)
    while each and pods and nodes[alike]:
        each = min(each, pods)
        filled = min(nodes[alike], pods // each)
        nodes[alike] -= filled
        nodes[offering, free.minus(requests.times(each))] += filled
        pods -= filled * each
    return pods


class Peak(NamedTuple):
    """Every runner at its peak at once, on the nodes that this takes whatever the pools' limits."""

    nodes: Counter[PricedOffering]
    jobs: dict[str, int]
    """Per runner, what runs: its peak, its cap, or 0 if no pool holds its pods."""
    wanted: dict[str, int]

    @property
    def usd_per_hour(self) -> float:
        return sum(offering.usd_per_hour * nodes for offering, nodes in self.nodes.items())


def at_peak(setup: Setup, peaks: Mapping[str, int]) -> Peak:
    wanted: Counter[Runner] = Counter()
    for label, runner in setup.runners_for(peaks).items():
        wanted[runner] += peaks[label]
    hosts = cache(setup.offerings_for)
    pods: Counter[PodShape] = Counter()
    running = {}
    for runner, peak in wanted.items():
        shapes = [pod.shape for pod in reversed(runner.needs.pods)]
        cap = runner.cap if all(map(hosts, shapes)) else 0
        running[runner.name] = jobs = peak if cap is None else min(peak, cap)
        for shape in shapes:
            pods[shape] += jobs
    demands = [Demand(pod.requests, count, hosts(pod)) for pod, count in pods.items() if count]
    return Peak(launches(demands, {}), running, {r.name: peak for r, peak in wanted.items()})
