"""Stands in for KEDA. Of its scalers only `cron` is played; the others report no load."""

from osdc.clients.kube import kinds
from osdc.model import cron, names
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.views import Named
from osdc.model.kube.workloads import Workload
from osdc.sandbox.stand_ins.world import World

_DEFAULT_MAXIMUM = 100


def replicas(scaled: Manifest, now: float) -> int:
    """Return how many replicas a ScaledObject asks for."""
    if paused := Named.of(scaled).annotations.get(names.PAUSED_AT):
        return int(paused)
    spec = scaled["spec"]
    windows = (
        cron.Window(w["start"], w["end"], w["timezone"], int(w["desiredReplicas"]))
        for w in (trigger["metadata"] for trigger in spec["triggers"] if trigger["type"] == "cron")
    )
    wanted = max([spec.get("minReplicaCount", 0), *(window.replicas_at(now) for window in windows)])
    return int(min(wanted, spec.get("maxReplicaCount", _DEFAULT_MAXIMUM)))


class Keda:
    def __init__(self, world: World) -> None:
        self._world = world

    def reconcile(self) -> None:
        world = self._world
        for scaled in world.all(kinds.SCALED_OBJECT):
            with world.handling(scaled):
                world.reached(cron.next_minute(world.now))
                name = scaled["spec"]["scaleTargetRef"]["name"]
                target = world.find(Workload, kinds.DEPLOYMENT, name, Named.of(scaled).namespace)
                wanted = replicas(scaled, world.now)
                if target and target.spec.replicas != wanted:
                    world.patch(target, {"spec": {"replicas": wanted}})
                ready = {"type": "Ready", "status": str(bool(target))}
                world.set_status(scaled, {"conditions": [ready]})
