"""The cluster that `compactor.py` measures on: nodes, pods of a lifelike size, and their churn."""

import itertools
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods

NAMESPACE = "default"
PROBE_FLEET = "probe"
FLEETS = [f"fleet-{index}" for index in range(9)]
DAEMONS_PER_NODE = 12
JOBS_PER_NODE = 8
CHANGES_A_SECOND = 20

_ROOM = {"cpu": "96", "memory": "384Gi", "ephemeral-storage": "2000Gi", "pods": "110"}
_CONDITIONS = ("Initialized", "Ready", "ContainersReady", "PodScheduled")


def node_pool(fleet: str) -> Manifest:
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": fleet}
    spec = {"template": {"spec": {"requirements": [], "nodeClassRef": node_class}}}
    labels = {names.COMPACTED: "true"}
    return objects.manifest("karpenter.sh/v1", "NodePool", fleet, labels=labels, spec=spec)


def node(name: str, fleet: str) -> Manifest:
    own = {names.FLEET: fleet, names.INSTANCE_TYPE: "m7i.24xlarge"}
    labels = {f"example.com/label-{index}": "value" for index in range(20)}
    images = [{"names": [f"example.com/image@sha256:{index:064}"]} for index in range(20)]
    return objects.manifest(
        "v1",
        "Node",
        name,
        labels={**labels, **own, names.NODE_POOL: fleet, "kubernetes.io/hostname": name},
        spec={"taints": [{"key": k, "value": v, "effect": "NoSchedule"} for k, v in own.items()]},
        status={"capacity": _ROOM, "allocatable": _ROOM, "images": images},
    )


def pod(name: str, fleet: str, cores: float, node_name: str = "", daemon: str = "") -> Manifest:
    """About 4 KB as the server returns it."""
    container = {
        "name": "main",
        "image": "example.com/image:1",
        "env": pods.env({f"VARIABLE_{index}": f"{name}-{index}" for index in range(13)}),
        "resources": pods.resources((str(cores), f"{int(cores * 2048)}Mi")),
    }
    spec = {
        "nodeName": node_name,
        "nodeSelector": {names.FLEET: fleet},
        "tolerations": [pods.tolerate(names.FLEET), pods.tolerate(names.INSTANCE_TYPE)],
        "containers": [container],
    }
    manifest = objects.manifest("v1", "Pod", name, NAMESPACE, labels={"app": name}, spec=spec)
    if daemon:
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": daemon, "uid": daemon}
        manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def bind(client: KubeClient, pod_name: str, node_name: str) -> None:
    binding = objects.manifest("v1", "Binding", pod_name, target={"name": node_name})
    client.transport.request("POST", kinds.POD.path(NAMESPACE, pod_name, "binding"), body=binding)


def populate(client: KubeClient, size: int, probes: int) -> list[tuple[str, str]]:
    """Create `size` nodes, `probes` of them empty. Return the others with their fleets."""
    working = [(f"node-{index}", FLEETS[index % len(FLEETS)]) for index in range(size - probes)]
    empty = [(f"probe-{index}", PROBE_FLEET) for index in range(probes)]
    chance = random.Random(1)

    def everything() -> Iterator[Manifest]:
        yield from map(node_pool, (*FLEETS, PROBE_FLEET))
        for name, fleet in (*working, *empty):
            yield node(name, fleet)
            for index in range(DAEMONS_PER_NODE):
                yield pod(f"daemon-{index}-{name}", fleet, 0.1, name, f"daemon-{index}")
        for index in range(size * JOBS_PER_NODE):
            name, fleet = working[index % len(working)]
            yield pod(f"job-{index}", fleet, chance.choice((1, 2, 4, 8, 10)), name)

    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(lambda manifest: bool(client.create(manifest)), everything()):
            pass
    return working


class Churn(threading.Thread):
    """Takes pods through their lives: pending, bound, running, deleted."""

    def __init__(self, client: KubeClient, nodes: list[tuple[str, str]]) -> None:
        super().__init__(daemon=True)
        self.changes = 0
        self.done = threading.Event()
        self._client = client
        self._nodes = nodes

    def run(self) -> None:
        start = time.monotonic()
        for _ in self._lives():
            self.changes += 1
            if self.done.wait(start + self.changes / CHANGES_A_SECOND - time.monotonic()):
                return

    def _lives(self) -> Iterator[object]:
        client, chance = self._client, random.Random(2)
        conditions = [{"type": kind, "status": "True"} for kind in _CONDITIONS]
        running = {"status": {"phase": "Running", "conditions": conditions}}
        for index in itertools.count():
            name, (node_name, fleet) = f"churn-{index}", chance.choice(self._nodes)
            yield client.create(pod(name, fleet, 1))
            yield bind(client, name, node_name)
            yield client.patch(kinds.POD, name, running, NAMESPACE, subresource="status")
            yield client.delete(kinds.POD, f"churn-{max(0, index - 5)}", NAMESPACE, grace_seconds=0)
