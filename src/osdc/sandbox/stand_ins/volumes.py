"""Stands in for the EBS and EFS drivers: a claim gets a volume that holds nothing."""

from osdc.clients.kube import kinds
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.views import Named
from osdc.sandbox import marks
from osdc.sandbox.stand_ins.world import World, made_by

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
    return made_by("volumes", VOLUME, {"name": name}, spec=spec)


class Volumes:
    def __init__(self, world: World) -> None:
        self._world = world

    def reconcile(self) -> None:
        world = self._world
        for claim in world.views(Named, kinds.VOLUME_CLAIM):
            name = f"sandbox-{claim.uid}"
            driver = claim.annotations.get(_PROVISIONER)
            bound = dig(world.whole(claim), "spec", "volumeName")
            if driver and not bound and not world.get(VOLUME, name):
                with world.handling(claim):
                    world.create(_volume(world.whole(claim), name, driver))
        for volume in world.views(Named, VOLUME):
            ours = marks.STAND_IN in volume.annotations
            if ours and dig(world.whole(volume), "status", "phase") == "Released":
                with world.handling(volume):
                    world.delete(volume)
