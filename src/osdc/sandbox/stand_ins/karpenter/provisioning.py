"""Which nodes to launch for the pods that the scheduler could not place. Writes nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from osdc.model import wording
from osdc.model.karpenter.pools import Offering
from osdc.model.kube import resources, scheduling
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.resources import NOTHING, Resources
from osdc.model.kube.scheduling import NodeShape, PodShape
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.daemons import taints_cleared_by
from osdc.sandbox.stand_ins.karpenter.machines import UNREGISTERED, Machine
from osdc.sandbox.stand_ins.world import SLOW_START, Obstacle

_LAUNCHING = Obstacle("a node is starting", lasting=False)


@dataclass
class Room:
    """What is left on a node that exists or is about to."""

    node: NodeShape
    used: Resources = NOTHING
    obstacle: Obstacle | None = _LAUNCHING
    """None if the node is ready for pods."""


@dataclass
class Plan:
    launches: list[Offering] = field(default_factory=list)
    awaited: set[str] = field(default_factory=set)
    """The nodes that pending pods count on."""
    obstacles: dict[str, Obstacle] = field(default_factory=dict)
    refused: list[Manifest] = field(default_factory=list)


def is_pending(pod: Manifest) -> bool:
    """A pod that is preempting others has its node already."""
    return (
        not reading.node_of(pod)
        and reading.condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        and not pod["status"].get("nominatedNodeName")
        and not reading.deleting(pod)
        and not reading.is_daemon(pod)
    )


def _requests(pods: Iterable[Manifest]) -> Resources:
    return resources.total(resources.pod_requests(pod["spec"]) for pod in pods)


def _start_obstacle(
    machine: Machine, templates: Sequence[Manifest], hindered: Mapping[str, Obstacle]
) -> Obstacle:
    """Say what keeps a new node from ever losing a startup taint, if something does."""
    if not machine.registered:
        return Obstacle("Karpenter has not registered its node", doubt_seconds=SLOW_START)
    for key in machine.startup_taints:
        if not any(key in taints_cleared_by(template) for template in templates):
            return Obstacle(f"its node keeps the startup taint {key}, which no DaemonSet clears")
        for pod in machine.pods:
            if key in taints_cleared_by(pod) and reading.uid(pod) in hindered:
                cause = f"{reading.name(pod)} is in {hindered[reading.uid(pod)].text}"
                return Obstacle(f"its node keeps the startup taint {key}, as {cause}")
    return _LAUNCHING


def room_on(
    node: Manifest,
    pods: Sequence[Manifest],
    machine: Machine | None,
    daemons: Sequence[tuple[PodShape, Manifest]],
    hindered: Mapping[str, Obstacle],
) -> Room:
    """Startup taints are overlooked until a node is initialized. Any other taint counts."""
    shape = NodeShape.parse(node)
    live = [pod for pod in pods if not reading.ended(pod) and not reading.deleting(pod)]
    landing = [daemon for daemon in daemons if not scheduling.mismatch(daemon[0], shape)]
    overhead = resources.total(daemon.requests for daemon, _ in landing)
    used = _requests(filter(reading.is_daemon, live)).at_least(overhead)
    used = used.plus(_requests(pod for pod in live if not reading.is_daemon(pod)))
    if machine is None or machine.initialized:
        return Room(shape, used, None)
    passing = {UNREGISTERED.key, *machine.startup_taints}
    lasting = tuple(taint for taint in shape.taints if taint.key not in passing)
    obstacle = _start_obstacle(machine, [template for _, template in landing], hindered)
    return Room(shape._replace(taints=lasting), used, obstacle)


class Usage:
    """What each pool has launched, to hold against its limits."""

    def __init__(self, machines: Iterable[Machine]) -> None:
        self.nodes: Counter[str] = Counter()
        self.amounts: dict[str, Resources] = {}
        for machine in machines:
            size = Resources.parse(dig(machine.claim, "status", "capacity", default={}))
            self.add(machine.pool, size)

    def add(self, pool: str, size: Resources) -> None:
        self.nodes[pool] += 1
        self.amounts[pool] = self.amounts.get(pool, NOTHING).plus(size)

    def allows(self, offer: Offering, size: Resources) -> bool:
        pool, limits = offer.pool.name, offer.pool.limits
        after = self.amounts.get(pool, NOTHING).plus(size)
        amounts = Resources.parse({name: limits[name] for name in limits if name != "nodes"})
        limited = Resources.parse(dict.fromkeys(limits, 1))
        exceeded = any(on and a > most for on, a, most in zip(limited, after, amounts, strict=True))
        return not exceeded and ("nodes" not in limits or self.nodes[pool] < int(limits["nodes"]))


def _refusal(pod: PodShape, offerings: Sequence[Offering], usage: Usage) -> Obstacle:
    if full := [offer.pool.name for offer in offerings if not offer.why_not(pod)]:
        text = f"the limits of {wording.listing(full)} allow no further node"
        return Obstacle(text, lasting=not any(usage.nodes[pool] for pool in full))
    if allowed := [offer for offer in offerings if not scheduling.mismatch(pod, offer.node)]:
        largest = max(allowed, key=lambda offer: offer.free)
        return Obstacle(f"no pool fits: on {largest.pool.name} it {largest.why_not(pod)}")
    wanted = [f"{t.key}={t.value}" for t in pod.tolerations if t.value]
    hint = f" (it tolerates {wording.listing(wanted)})" if wanted else ""
    return Obstacle(f"no pool has the taints and labels that it needs{hint}")


def _passed_over(pod: Manifest) -> Obstacle:
    """A node has room. Either the scheduler is about to use it, or it sees more than we do."""
    verdict = reading.condition(pod, "PodScheduled").get("message", "")
    return Obstacle(f"the scheduler says: {verdict}", doubt_seconds=SLOW_START)


def plan(
    pending: Sequence[Manifest],
    rooms: list[Room],
    offerings: Sequence[tuple[Offering, Resources]],
    usage: Usage,
) -> Plan:
    """Pack the pods, largest first. `offers` come heaviest pool first, each with its capacity."""
    result = Plan()
    shapes = [(PodShape.parse(pod["spec"]), pod) for pod in pending]
    for shape, pod in sorted(shapes, key=lambda pair: pair[0].requests, reverse=True):
        room = next((r for r in rooms if not scheduling.why_not(shape, r.node, r.used)), None)
        for offer, size in () if room else offerings:
            if not offer.why_not(shape) and usage.allows(offer, size):
                room = Room(offer.node._replace(allocatable=offer.free))
                rooms.append(room)
                usage.add(offer.pool.name, size)
                result.launches.append(offer)
                break
        if room:
            room.used = room.used.plus(shape.requests)
            result.awaited.add(room.node.name)
            result.obstacles[reading.uid(pod)] = room.obstacle or _passed_over(pod)
        else:
            result.refused.append(pod)
            result.obstacles[reading.uid(pod)] = _refusal(shape, [o for o, _ in offerings], usage)
    return result
