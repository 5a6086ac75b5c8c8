"""Declare and render the `cluster-basics` part of the base."""

from collections.abc import Iterator

from osdc.model.kube.manifests import Manifest
from osdc.model.kube.resources import GPU
from osdc.modules import objects, pods
from osdc.modules.declaration import Module, RenderContext, Rendered
from osdc.modules.facts import Fact

STORAGE_CLASS = "gp3"

_SUBNETS = Fact("base.private_subnets_by_az", '{"sandbox-1a": "subnet-00000000000000000"}')
_PLUGIN_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.19.0"
_PLUGIN_SOCKETS = "/var/lib/kubelet/device-plugins"


def _storage_class() -> Manifest:
    return objects.manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        STORAGE_CLASS,
        annotations={"storageclass.kubernetes.io/is-default-class": "true"},
        provisioner="ebs.csi.aws.com",
        parameters={"type": "gp3", "encrypted": "true"},
        volumeBindingMode="WaitForFirstConsumer",
        allowVolumeExpansion=True,
        reclaimPolicy="Delete",
    )


def _device_plugin() -> Manifest:
    container = {
        "name": "nvidia-device-plugin-ctr",
        "image": _PLUGIN_IMAGE,
        "env": pods.env({"FAIL_ON_INIT_ERROR": False}),
        "securityContext": pods.UNPRIVILEGED,
        "volumeMounts": [pods.mount("device-plugins", _PLUGIN_SOCKETS)],
    }
    pod = {
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "nodeSelector": {GPU: "true"},
        "tolerations": pods.TOLERATE_EVERYTHING,
        "containers": [container],
        "volumes": [pods.host_volume("device-plugins", _PLUGIN_SOCKETS)],
    }
    labels = {"name": "nvidia-device-plugin-ds"}
    return objects.workload(
        "DaemonSet", "nvidia-device-plugin-daemonset", "kube-system", pod, labels=labels
    )


def render(context: RenderContext) -> Iterator[Rendered]:
    yield _storage_class()
    yield _device_plugin()
    # Inert under IPv6. They are the way back to IPv4 with custom networking.
    for zone, subnet in sorted(context.facts.mapping(_SUBNETS).items()):
        yield objects.manifest(
            "crd.k8s.amazonaws.com/v1alpha1", "ENIConfig", zone, spec={"subnet": subnet}
        )


MODULE = Module(name="cluster-basics", base=True, render=render)
