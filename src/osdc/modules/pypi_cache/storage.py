"""The EFS volume that holds the wheels and the download logs, and how a pod uses it."""

from collections.abc import Iterator

from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.facts import Fact, Facts
from osdc.modules.pypi_cache.addresses import DATA, NAMESPACE

_CLASS = "efs-pypi-cache"
_CLAIM = "pypi-cache-data"
_USER = 65534
_FILESYSTEM = Fact("pypi-cache.efs_filesystem_id", "fs-00000000000000000")

VOLUMES = [
    {"name": "data", "persistentVolumeClaim": {"claimName": _CLAIM}},
    {"name": "scratch", "emptyDir": {}},
]
SCRATCH = "/tmp"
MOUNTS = [pods.mount("data", DATA), pods.mount("scratch", SCRATCH)]
POD_SECURITY = {"runAsNonRoot": True, "runAsUser": _USER, "runAsGroup": _USER}


def shared_volume(facts: Facts) -> Iterator[Manifest]:
    yield objects.manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        _CLASS,
        provisioner="efs.csi.aws.com",
        reclaimPolicy="Retain",
        parameters={
            "provisioningMode": "efs-ap",
            "fileSystemId": facts[_FILESYSTEM],
            "directoryPerms": "755",
            "uid": str(_USER),
            "gid": str(_USER),
        },
    )
    spec = {
        "accessModes": ["ReadWriteMany"],
        "storageClassName": _CLASS,
        "resources": {"requests": {"storage": "1Ti"}},
    }
    yield objects.manifest("v1", "PersistentVolumeClaim", _CLAIM, NAMESPACE, spec=spec)
