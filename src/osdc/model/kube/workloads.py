"""A Deployment, StatefulSet or DaemonSet, and when its rollout is done."""

from msgspec import field

from osdc.model import wording
from osdc.model.kube.pods import Template
from osdc.model.kube.views import Named, Status, View

KINDS = ("Deployment", "StatefulSet", "DaemonSet")


class RollingUpdate(View):
    partition: int = 0


class UpdateStrategy(View):
    type: str = ""
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class WorkloadSpec(View):
    replicas: int = 1
    template: Template = field(default_factory=Template)
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)


class WorkloadStatus(Status):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_ready: int = 0


class Workload(Named):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)

    @property
    def serves(self) -> bool:
        """Tell whether a controller is up. One ready replica is enough, of any revision."""
        return self.status.ready_replicas > 0

    @property
    def rolling(self) -> str:
        """Say what is left of replacing the pods. This and `lag` follow the workload's name."""
        status, strategy = self.status, self.spec.update_strategy
        if status.observed_generation < self.metadata.generation:
            return "has a change that Kubernetes has not acted on"
        old = status.replicas - status.updated_replicas - strategy.rolling_update.partition
        old += status.current_number_scheduled - status.updated_number_scheduled
        if old > 0 and strategy.type != "OnDelete":
            return f"has {wording.count(old, 'old replica')} left"
        return ""

    def lag(self, least: int | None = None) -> str:
        """Say why the rollout is not done, as `kubectl rollout status` judges it.

        A DaemonSet need not be ready, as it never is while nodes come and go. `least` is how
        many replicas are enough, where an autoscaler may only just have asked for more.
        """
        if self.rolling or self.kind == "DaemonSet":
            return self.rolling
        status, wanted = self.status, self.spec.replicas if least is None else least
        ready = status.ready_replicas if self.kind == "StatefulSet" else status.available_replicas
        return f"has {ready} of {wanted} replicas ready" if ready < wanted else ""
