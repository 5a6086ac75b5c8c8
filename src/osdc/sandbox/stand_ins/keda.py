"""Stands in for KEDA. Of its scalers only `cron` is played; the others report no load."""

from osdc.clients.kube import kinds
from osdc.model.kube.manifests import Manifest, dig
from osdc.sandbox.stand_ins import cron, reading
from osdc.sandbox.stand_ins.world import World

_PAUSED_AT = "autoscaling.keda.sh/paused-replicas"
_DEFAULT_MAXIMUM = 100


def _is_open(window: Manifest, now: float) -> bool:
    start, end = (cron.last_firing(window[e], now, window["timezone"]) for e in ("start", "end"))
    return start >= end


def replicas(scaled: Manifest, now: float) -> int:
    """Return how many replicas a ScaledObject asks for."""
    if paused := reading.annotations(scaled).get(_PAUSED_AT):
        return int(paused)
    spec = scaled["spec"]
    windows = [trigger["metadata"] for trigger in spec["triggers"] if trigger["type"] == "cron"]
    asked = [int(window["desiredReplicas"]) for window in windows if _is_open(window, now)]
    wanted = max([spec.get("minReplicaCount", 0), *asked])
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
                target = world.get(kinds.DEPLOYMENT, name, reading.namespace(scaled))
                wanted = replicas(scaled, world.now)
                if target and dig(target, "spec", "replicas") != wanted:
                    world.patch(target, {"spec": {"replicas": wanted}})
                ready = {"type": "Ready", "status": str(bool(target))}
                world.set_status(scaled, {"conditions": [ready]})
