"""The scale sets that the sandbox's GitHub knows: a ConfigMap from names to ids."""

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects
from osdc.sandbox import marks

NAME = "github-scale-sets"
LAST_ID = "_last-id"


def prepare(client: KubeClient) -> None:
    client.apply(objects.namespace(marks.NAMESPACE))
    client.apply(objects.manifest("v1", "ConfigMap", NAME, marks.NAMESPACE))


def removal(scale_set: str) -> Manifest:
    return {"data": {scale_set: None}}


def forget(client: KubeClient, scale_set: str) -> None:
    """Have GitHub lose a scale set. Its listener then crashes until it is registered again."""
    client.patch(kinds.CONFIG_MAP, NAME, removal(scale_set), marks.NAMESPACE)
