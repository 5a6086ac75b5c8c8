"""The DaemonSets that mount the bucket. Nodes with more GPUs read more, so they get more memory."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from osdc.config.project import Cluster
from osdc.model import instances, names
from osdc.model.kube import quantities
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.selectors import Requirement
from osdc.modules import objects, pods
from osdc.modules.declaration import asset
from osdc.modules.hf_cache.settings import HfCacheSettings
from osdc.modules.node_init import gate

NAME = "hf-cache-mount"
TAINT = names.STARTUP_TAINT_PREFIX + "hf-cache"
MOUNT_POINT = "/mnt/hf_cache"
RUNNER_NODES = Requirement(names.WORKLOAD_TYPE, "In", (names.RUNNER_WORKLOAD,))


class _Tier(NamedTuple):
    memory_mib: int
    read_buffer: str


_SMALLEST = _Tier(640, "0")
_BY_GPUS = {1: _SMALLEST, 2: _Tier(1024, "4M"), 4: _Tier(2048, "4M"), 8: _Tier(4096, "4M")}


def _rclone(cluster: Cluster, settings: HfCacheSettings, tier: _Tier) -> Manifest:
    memory = quantities.bytes_quantity(tier.memory_mib * quantities.MI)
    variables = {
        "BUCKET": settings.bucket(cluster.id),
        "MOUNT_POINT": MOUNT_POINT,
        "READY_FILE": gate.READY_FILE,
        "CACHE_MAX_SIZE": settings.vfs_cache_max_size,
        "GOMEMLIMIT": f"{tier.memory_mib * 9 // 10}MiB",
        "GOMAXPROCS": "2",
        "AWS_REGION": cluster.region,
        "RCLONE_S3_PROVIDER": "AWS",
        "RCLONE_S3_ENV_AUTH": True,
        "RCLONE_S3_REGION": cluster.region,
        "RCLONE_S3_USE_DUAL_STACK": True,
        "RCLONE_CACHE_DIR": "/mnt/hf-cache-vfs",
        "RCLONE_VFS_CACHE_MODE": "full",
        "RCLONE_VFS_CACHE_MAX_AGE": "24h",
        "RCLONE_VFS_READ_CHUNK_SIZE": "128M",
        "RCLONE_DIR_CACHE_TIME": "1h",
        "RCLONE_BUFFER_SIZE": tier.read_buffer,
    }
    return {
        "name": "rclone",
        "image": settings.rclone_image,
        "command": pods.shell(asset(__file__, "mount.sh")),
        "env": pods.env(variables),
        "resources": pods.resources(("100m", memory), ("1", memory)),
        "securityContext": {"privileged": True},
        "readinessProbe": {"exec": {"command": ["test", "-e", gate.READY_FILE]}},
        "livenessProbe": {
            "exec": {"command": ["ls", MOUNT_POINT]},
            "initialDelaySeconds": 60,
            "periodSeconds": 30,
            "timeoutSeconds": 20,
        },
        # The parent folder: the kubelet could not start this container on a dead mount.
        "volumeMounts": [
            pods.mount("host-mnt", "/mnt", mountPropagation="Bidirectional"),
            gate.SIGNAL_MOUNT,
        ],
    }


def _daemon_set(cluster: Cluster, name: str, types: Requirement, tier: _Tier) -> Manifest:
    settings = cluster.settings(HfCacheSettings)
    prepare = {
        "name": "prepare-node",
        "image": pods.ALPINE,
        "command": pods.shell(asset(__file__, "prepare-node.sh")),
        "env": pods.env({"TCP_RMEM_MAX": settings.tcp_rmem_max}),
        "resources": pods.resources(("10m", "32Mi")),
        "securityContext": {"privileged": True},
    }
    pod = {
        "serviceAccountName": NAME,
        "priorityClassName": "system-node-critical",
        "hostPID": True,
        "tolerations": pods.TOLERATE_EVERYTHING,
        "affinity": pods.node_affinity([RUNNER_NODES, types]),
        "initContainers": [prepare],
        "containers": [
            gate.container(TAINT, settings.startup_timeout_seconds, settings.taint_remover_image),
            _rclone(cluster, settings, tier),
        ],
        "volumes": [pods.host_volume("host-mnt", "/mnt", "Directory"), *gate.volumes(NAME)],
    }
    return objects.daemon_set(name, settings.namespace, pod, "10%", clears=TAINT)


@cache
def _types_with(*gpus: int) -> tuple[str, ...]:
    return tuple(sorted(t.name for t in instances.catalogue().values() if t.gpus in gpus))


def daemon_sets(cluster: Cluster) -> Iterator[Manifest]:
    """Select by instance type. By the GPU count's label, Karpenter before 1.14 would reserve
    capacity for all five on every node, since no pool names that label."""
    others = Requirement(names.KUBERNETES_INSTANCE_TYPE, "NotIn", _types_with(*_BY_GPUS))
    yield _daemon_set(cluster, NAME, others, _SMALLEST)
    for count, tier in _BY_GPUS.items():
        types = Requirement(names.KUBERNETES_INSTANCE_TYPE, "In", _types_with(count))
        yield _daemon_set(cluster, f"{NAME}-gpu{count}", types, tier)
