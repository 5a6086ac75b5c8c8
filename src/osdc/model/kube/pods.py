"""A pod, and what it counts as."""

import msgspec

from osdc.model import names
from osdc.model.kube import resources
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape
from osdc.model.kube.views import Named, Reference, Status, View

COMPONENT = "app.kubernetes.io/component"
SCALE_SET_LABEL = "actions.github.com/scale-set-name"
RUNNER_POD_LABEL = "runner-pod"
"""On a job's pods, the container hooks name the runner pod that started them."""
STARTING = {"", "ContainerCreating", "PodInitializing"}
"""The reasons of a waiting container that is on its way."""
_PLACEHOLDER_PRIORITIES = {names.JOB_PLACEHOLDER, names.RUNNER_PLACEHOLDER}


class Halt(View):
    reason: str = ""
    message: str = ""


class ContainerState(View):
    waiting: Halt | None = None
    terminated: Halt | None = None


class ContainerStatus(View):
    name: str = ""
    image: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)


class Container(View):
    resources: Manifest = {}
    restart_policy: str = ""


class LiveToleration(View):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class PodSpec(View):
    node_name: str = ""
    scheduler_name: str = ""
    priority_class_name: str = ""
    scheduling_gates: tuple[Reference, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Manifest = {}
    tolerations: tuple[LiveToleration, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: Manifest = {}
    resources: Manifest = {}


class PodStatus(Status):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Named):
    spec: PodSpec
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in {"Succeeded", "Failed"}

    @property
    def is_runner(self) -> bool:
        in_namespace = self.metadata.namespace == names.RUNNER_NAMESPACE
        return in_namespace and self.metadata.labels.get(COMPONENT) == "runner"

    @property
    def runner(self) -> str:
        """Return the runner pod that this pod is or works for, if it belongs to a job."""
        if self.is_runner:
            return self.name
        in_namespace = self.metadata.namespace == names.RUNNER_NAMESPACE
        return self.metadata.labels.get(RUNNER_POD_LABEL, "") if in_namespace else ""

    @property
    def workload(self) -> str:
        """Name the Deployment or StatefulSet that made this pod, if one did."""
        owner = self.metadata.owner
        return owner("StatefulSet") or owner("ReplicaSet").rpartition("-")[0]

    @property
    def is_placeholder(self) -> bool:
        return self.spec.priority_class_name in _PLACEHOLDER_PRIORITIES

    @property
    def protected(self) -> bool:
        """Tell whether Karpenter waits for this pod, however long, before it ends the node."""
        return self.metadata.annotations.get(names.DO_NOT_DISRUPT) == "true"

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def requests(self) -> Resources:
        return resources.pod_requests(msgspec.to_builtins(self.spec))

    @property
    def shape(self) -> PodShape:
        return PodShape.parse(msgspec.to_builtins(self.spec))

    @property
    def scale_set(self) -> str:
        return self.metadata.labels.get(SCALE_SET_LABEL, "")
