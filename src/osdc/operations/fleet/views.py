"""The parts of pods, nodes and runners that operations read. Decoding skips all the rest."""

from typing import Any

import msgspec

from osdc.model import names, resources, times
from osdc.model.manifests import Manifest
from osdc.model.resources import Resources
from osdc.model.scheduling import CORDON, NodeShape, PodShape
from osdc.model.taints import Taint
from osdc.modules.arc import priorities

COMPONENT = "app.kubernetes.io/component"
SCALE_SET_LABEL = "actions.github.com/scale-set-name"
RUNNER_POD_LABEL = "runner-pod"
"""On a job's pods, the container hooks name the runner pod that started them."""
STARTING = {"", "ContainerCreating", "PodInitializing"}
"""The reasons of a waiting container that is on its way."""

_PLACEHOLDER_PRIORITIES = {priorities.JOB_PLACEHOLDER, priorities.RUNNER_PLACEHOLDER}


class _View(msgspec.Struct, rename="camel", gc=False):
    pass


class Reference(_View):
    kind: str = ""
    name: str = ""


class Metadata(_View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Reference, ...] = ()

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def age(self, now: float) -> float:
        return since(self.creation_timestamp, now)

    def owner(self, kind: str) -> str:
        return next((owner.name for owner in self.owner_references if owner.kind == kind), "")


def since(timestamp: str, now: float) -> float:
    return max(0.0, now - times.parse_timestamp(timestamp))


class Condition(_View):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Status(_View):
    conditions: tuple[Condition, ...] = ()

    def condition(self, name: str) -> Condition:
        """Return a condition. One that nobody has set has no status."""
        return next((found for found in self.conditions if found.type == name), Condition())


class Named(_View):
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name


class Halt(_View):
    reason: str = ""
    message: str = ""


class ContainerState(_View):
    waiting: Halt | None = None
    terminated: Halt | None = None


class ContainerStatus(_View):
    name: str = ""
    image: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)


class Container(_View):
    resources: Manifest = {}
    restart_policy: str = ""


class LiveToleration(_View):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class PodSpec(_View):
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


class LiveTaint(_View):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(_View):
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


class ClaimSpec(_View):
    termination_grace_period: str = ""


class ClaimStatus(Status):
    node_name: str = ""
    capacity: dict[str, Any] = {}


class Claim(Named):
    """A Karpenter NodeClaim."""

    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: ClaimStatus = msgspec.field(default_factory=ClaimStatus)

    @property
    def pool(self) -> str:
        return self.metadata.labels.get(names.NODE_POOL, "")


class RunnerStatus(_View):
    phase: str = ""
    reason: str = ""
    message: str = ""
    job_repository_name: str = ""
    job_display_name: str = ""
    workflow_run_id: int = 0


class Runner(Named):
    """An ARC EphemeralRunner. Its pod has the same name."""

    status: RunnerStatus = msgspec.field(default_factory=RunnerStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in {"Succeeded", "Failed", "Outdated"}

    @property
    def job(self) -> str:
        """Describe the job that GitHub gave this runner, if it has given one."""
        status = self.status
        run = f"run {status.workflow_run_id}" if status.workflow_run_id else ""
        return ", ".join(filter(None, (status.job_display_name, status.job_repository_name, run)))


class Event(Named):
    involved_object: Reference = msgspec.field(default_factory=Reference)
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None

    def age(self, now: float) -> float:
        return since(self.last_timestamp or self.metadata.creation_timestamp, now)
