"""A node."""

from typing import Any

import msgspec

from osdc.model import names
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import CORDON, NodeShape
from osdc.model.kube.taints import Taint
from osdc.model.kube.views import Named, Status, View


class LiveTaint(View):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(View):
    taints: tuple[LiveTaint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Status):
    capacity: dict[str, Any] = {}
    allocatable: dict[str, Any] = {}


class Node(Named):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def pool(self) -> str:
        return self.metadata.labels.get(names.NODE_POOL, "")

    @property
    def instance_type(self) -> str:
        labels = self.metadata.labels
        return labels.get(names.KUBERNETES_INSTANCE_TYPE) or labels.get(names.INSTANCE_TYPE, "")

    @property
    def ready(self) -> bool:
        return self.status.condition("Ready").status == "True"

    @property
    def leaving(self) -> bool:
        return bool(self.metadata.deletion_timestamp or self.taint(names.DISRUPTED_TAINT))

    @property
    def shape(self) -> NodeShape:
        taints = tuple(Taint(taint.key, taint.value, taint.effect) for taint in self.spec.taints)
        if self.spec.unschedulable and CORDON not in taints:
            taints += (CORDON,)
        room = Resources.parse(self.status.allocatable)
        return NodeShape(self.name, self.metadata.labels, taints, room)

    def taint(self, key: str) -> LiveTaint | None:
        return next((taint for taint in self.spec.taints if taint.key == key), None)
