"""How the compactor's plan grows from 1,000 to 5,000 nodes, in one fleet and in 29.

Each figure is the best CPU time of one plan that has a whole surplus to close.
"""

import random
import sys
import time

from osdc.agents.compactor.planning import plan
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.snapshot import HOSTNAME, Node, PendingPod, Snapshot
from osdc.model import names
from osdc.model.kube.quantities import GI
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import NodeShape, PodShape
from osdc.model.kube.selectors import equal_to
from osdc.model.kube.taints import Taint, Toleration

NOW = 1e9
ROUNDS = 30  # With fewer, only the short plan ever gets a round that nothing disturbs.
MOST_GROWTH = 7
MOST_SECONDS = 0.5
SETTINGS = Settings(taint_rate=1, capacity_reservation_nodes=2)
SIZES = ((1, 2), (2, 4), (2, 16), (4, 8), (4, 32), (8, 16), (8, 64), (16, 32))
DAEMONS = Resources(cpu=900, memory=2 * GI, pods=12)


def shapes_of(fleet: str) -> list[PodShape]:
    tolerations = (Toleration(names.FLEET, value=fleet), Toleration(names.INSTANCE_TYPE, "Exists"))
    selector = equal_to({names.FLEET: fleet})
    return [PodShape(Resources(c * 1000, m * GI, pods=1), tolerations, selector) for c, m in SIZES]


def snapshot(size: int, fleets: int) -> Snapshot:
    chance = random.Random(size)
    shapes = {f"fleet-{index}": shapes_of(f"fleet-{index}") for index in range(fleets)}
    nodes, pending = [], []
    for index in range(size):
        name, fleet, cores = f"node-{index}", f"fleet-{index % fleets}", chance.choice((96, 192))
        labels = {HOSTNAME: name, names.FLEET: fleet, names.NODE_POOL: f"{fleet}-{cores}"}
        taints = (Taint(names.FLEET, fleet), Taint(names.INSTANCE_TYPE, str(cores)))
        shape = NodeShape(name, labels, taints, Resources(cores * 1000, cores * 4 * GI, pods=110))
        pods, free = [], shape.allocatable.minus(DAEMONS)
        for pod in chance.choices(shapes[fleet], k=chance.randint(0, 24)):
            if pod.requests.fits_in(free):
                pods.append(pod)
                free = free.minus(pod.requests)
        born = NOW - chance.uniform(0, 60 * 3600)
        nodes.append(Node(shape, born, pods, daemons=DAEMONS, tainted=chance.random() < 0.1))
        if index % 10 == 0:
            pending.append(PendingPod(name, chance.choice(shapes[fleet]), NOW - index % 200))
    return Snapshot(nodes, pending)


def seconds(given: Snapshot) -> float:
    start = time.process_time()
    result = plan(given, SETTINGS, NOW)
    spent = time.process_time() - start
    if sum(decision.action == "close" for decision in result.decisions) < len(given.nodes) / 10:
        sys.exit("the plan closed too few nodes for its time to mean anything")
    return spent


def main() -> int:
    missed = False
    for fleets in (1, 29):
        snapshots = [snapshot(size, fleets) for size in (1000, 5000)]
        rounds = [list(map(seconds, snapshots)) for _ in range(ROUNDS)]
        small, large = map(min, zip(*rounds, strict=True))
        pods = sum(len(node.pods) for node in snapshots[1].nodes)
        met = large / small <= MOST_GROWTH and large <= MOST_SECONDS
        missed |= not met
        print(
            f"{fleets:2} fleets: 1,000 nodes {small:.3f} s; 5,000 nodes with {pods:,} job pods "
            f"{large:.3f} s (target {MOST_SECONDS} s), {large / small:.1f} times as long "
            f"(target {MOST_GROWTH}): {'met' if met else 'MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
