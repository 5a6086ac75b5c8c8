"""Declare a workload that a chart or an EKS add-on brings, so that its requests count."""

from typing import Any

from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.declaration import Provided


def daemon_set(name: str, namespace: str, resources: Manifest, **placement: Any) -> Provided:
    """Without `placement`, it runs on every node."""
    pod = {
        "containers": [{"name": name, "resources": resources}],
        "tolerations": pods.TOLERATE_EVERYTHING,
        **placement,
    }
    return Provided(objects.workload("DaemonSet", name, namespace, pod))


def deployment(
    name: str, namespace: str, replicas: int, resources: Manifest, **container: Any
) -> Provided:
    """Declare a Deployment on the base nodes."""
    pod = {"containers": [{"name": name, "resources": resources, **container}], **pods.on_base()}
    return Provided(objects.workload("Deployment", name, namespace, pod, replicas=replicas))
