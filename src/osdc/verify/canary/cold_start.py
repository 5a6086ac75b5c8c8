"""Empty a staging cluster, so that an integration test also proves that nodes can launch."""

from collections.abc import Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import removal
from osdc.model import names
from osdc.model.kube.manifests import ObjectKey

_POOL_SECONDS = 300


def runner_pods(client: KubeClient) -> list[str]:
    labels = "app.kubernetes.io/component=runner"
    return [
        m["name"] for m in client.list_metadata(kinds.POD, names.RUNNER_NAMESPACE, labels=labels)
    ]


def clear(client: KubeClient, pods: Sequence[str], modules: Sequence[str]) -> None:
    """End these runners, and delete the pools of these modules."""
    for pod in pods:
        client.delete(kinds.POD, pod, names.RUNNER_NAMESPACE)
    pools = client.list_objects(kinds.NODE_POOL, labels=f"{names.MODULE} in ({','.join(modules)})")
    doomed = [(pool["apiVersion"], ObjectKey.of(pool)) for pool in pools]
    removal.delete_objects(client, doomed, wait_seconds=_POOL_SECONDS)
