"""What a deploy gives a sandbox in place of OpenTofu's nodes and the charts' workloads."""

from dataclasses import replace

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.manifests import Manifest
from osdc.modules import objects
from osdc.modules.actions import Objects
from osdc.modules.bundle import Bundle, ModuleBundle
from osdc.modules.eks.base_nodes import base_node
from osdc.modules.eks.settings import BaseSettings

STAND_IN = "osdc.io/stand-in"


def create_base_nodes(client: KubeClient, cluster: Cluster) -> None:
    shape = base_node(cluster)
    room = shape.allocatable.to_quantities()
    wanted = {f"stand-in-base-{n}" for n in range(cluster.settings(BaseSettings).base_node_count)}
    live = {
        m["name"]: m["labels"] for m in client.list_metadata(kinds.NODE, labels=f"{STAND_IN}=base")
    }
    same_type = {name for name, labels in live.items() if shape.labels.items() <= labels.items()}
    for name in live.keys() - (wanted & same_type):
        client.delete(kinds.NODE, name)
    for name in sorted(wanted - same_type):
        labels = {**shape.labels, "kubernetes.io/hostname": name, STAND_IN: "base"}
        ready = {"type": "Ready", "status": "True", "reason": "StandIn"}
        status = {"capacity": room, "allocatable": room, "conditions": [ready]}
        client.create(objects.manifest("v1", "Node", name, labels=labels, status=status))
        # Admission adds a not-ready taint that only the node lifecycle controller would remove.
        client.patch(
            kinds.NODE, name, {"spec": {"taints": [t.to_manifest() for t in shape.taints]}}
        )


def _provided_workloads(module: ModuleBundle) -> list[Manifest]:
    """Return a module's declared workloads as objects that a cluster accepts."""
    workloads = []
    for manifest in module.provided:
        template = manifest["spec"]["template"]
        containers = [
            {"image": "sandbox.invalid/stand-in", **c} for c in template["spec"]["containers"]
        ]
        labels = {
            **manifest["metadata"].get("labels", {}),
            names.MODULE: module.name,
            STAND_IN: "chart",
        }
        template = {**template, "spec": {**template["spec"], "containers": containers}}
        workloads.append(
            {
                **manifest,
                "metadata": {**manifest["metadata"], "labels": labels},
                "spec": {**manifest["spec"], "template": template},
            }
        )
    return workloads


def with_stand_ins(bundle: Bundle) -> Bundle:
    """Make the workloads of charts and add-ons our own objects, as a sandbox needs."""
    modules = []
    for module in bundle.modules:
        extra = (Objects(tuple(_provided_workloads(module))),) if module.provided else ()
        modules.append(replace(module, actions=module.actions + extra, provided=()))
    return replace(bundle, modules=tuple(modules))
