"""Stands in for the EBS and EFS drivers: a claim gets a volume that holds nothing."""

from osdc.clients.kube import kinds
from osdc.model.kube.manifests import Manifest, dig
from osdc.sandbox import marks
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.world import World

VOLUME = kinds.Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)

# The controller manager sets this once the claim's class exists and its pod has a node.
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"


def _volume(claim: Manifest, name: str, driver: str) -> Manifest:
    spec = {
        "capacity": claim["spec"]["resources"]["requests"],
        "accessModes": claim["spec"]["accessModes"],
        "storageClassName": claim["spec"]["storageClassName"],
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        "csi": {"driver": driver, "volumeHandle": name},
    }
    return reading.made_by("volumes", VOLUME, {"name": name}, spec=spec)


class Volumes:
    def __init__(self, world: World) -> None:
        self._world = world

    def reconcile(self) -> None:
        world = self._world
        for claim in world.all(kinds.VOLUME_CLAIM):
            name = f"sandbox-{reading.uid(claim)}"
            driver = reading.annotations(claim).get(_PROVISIONER)
            if driver and not claim["spec"].get("volumeName") and not world.get(VOLUME, name):
                with world.handling(claim):
                    world.create(_volume(claim, name, driver))
        for volume in world.all(VOLUME):
            ours = marks.STAND_IN in reading.annotations(volume)
            if ours and dig(volume, "status", "phase") == "Released":
                with world.handling(volume):
                    world.delete(volume)
