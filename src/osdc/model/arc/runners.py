"""An EphemeralRunner: one runner, for one job."""

import msgspec

from osdc.model.kube.views import Named, View


class RunnerStatus(View):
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
