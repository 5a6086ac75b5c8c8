"""An EphemeralRunner: one runner, for one job."""

from msgspec import field

from osdc.model.kube.pods import SCALE_SET_LABEL
from osdc.model.kube.views import Named, View


class RunnerStatus(View):
    phase: str = ""
    ready: bool = False
    reason: str = ""
    message: str = ""
    job_id: str = ""
    job_request_id: int = 0
    """What older versions of ARC set instead of `job_id`."""
    job_repository_name: str = ""
    job_display_name: str = ""
    workflow_run_id: int = 0


class Runner(Named):
    """Its pod has the same name."""

    status: RunnerStatus = field(default_factory=RunnerStatus)

    @property
    def scale_set(self) -> str:
        return self.labels.get(SCALE_SET_LABEL, "")

    @property
    def busy(self) -> bool:
        return bool(self.status.job_id or self.status.job_request_id)

    @property
    def failed(self) -> bool:
        return self.status.phase == "Failed"

    @property
    def outdated(self) -> bool:
        return self.status.phase == "Outdated"

    @property
    def finished(self) -> bool:
        return self.failed or self.outdated or self.status.phase == "Succeeded"

    @property
    def counts_against_cap(self) -> bool:
        """ARC counts a failed runner too, until someone deletes it."""
        return not self.deleting and (self.failed or not self.finished)

    @property
    def job(self) -> str:
        """Describe the job that GitHub gave this runner, if it has given one."""
        status = self.status
        run = f"run {status.workflow_run_id}" if status.workflow_run_id else ""
        return ", ".join(filter(None, (status.job_display_name, status.job_repository_name, run)))
