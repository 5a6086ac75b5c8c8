"""The phases that all three canary tests share."""

import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from osdc.clients.github import GitHub
from osdc.config.project import Cluster
from osdc.model import progress
from osdc.model.errors import OsdcError
from osdc.modules.arc.settings import CanarySettings
from osdc.verify.canary.checkout import Checkout
from osdc.verify.canary.pull_request import PullRequest
from osdc.verify.canary.report import Report
from osdc.verify.canary.workflow import Workflows

_TITLES = {
    "integration-test": "ARC smoke tests",
    "load-test": "ARC load test",
    "workload-test": "OSDC workload test",
}
_LONGEST_RATE_LIMIT_SECONDS = 900


def required(cluster: Cluster, key: str) -> str:
    settings = cluster.settings(CanarySettings)
    if value := getattr(settings, key):
        return str(value)
    raise OsdcError(f"{settings.origin()}: set canary.{key}, as OWNER/NAME")


@contextmanager
def scratch_checkout(cluster: Cluster) -> Iterator[Checkout]:
    with tempfile.TemporaryDirectory(prefix="osdc-") as folder:
        yield Checkout(Path(folder), cluster.settings(CanarySettings))


@dataclass(frozen=True, kw_only=True)
class Session:
    test: str
    cluster: Cluster
    timeout_minutes: float
    keep_pr: bool = False
    before_opening: Callable[[], None] = lambda: None
    suites: Mapping[str, list[str] | None] = field(default_factory=dict)
    """osdc commands to run beside the jobs, by name; None for one that is skipped."""

    def run(self, checkout: Checkout, workflows: Workflows) -> Report:
        report = Report(self.test, self.cluster.id)
        with GitHub(max_wait=_LONGEST_RATE_LIMIT_SECONDS) as github:
            if not github.has_token:
                raise OsdcError(
                    "set GITHUB_TOKEN to a token that may push workflows to the canary repository"
                )
            pull = PullRequest(
                github, required(self.cluster, "repository"), f"osdc-{self.test}-{self.cluster.id}"
            )
            if failures := pull.clear():
                raise OsdcError("\n".join(["cannot clear the previous test away:", *failures]))
            self.before_opening()
            try:
                self._open_and_follow(pull, checkout, workflows, report)
            finally:
                for failure in [] if self.keep_pr else pull.clear():
                    report.problems.append(f"clean-up failed: {failure}")
                    progress.warn(report.problems[-1])
        return report

    def _open_and_follow(
        self, pull: PullRequest, checkout: Checkout, workflows: Workflows, report: Report
    ) -> None:
        title = f"[NO REVIEW][NO MERGE] {_TITLES[self.test]} ({self.cluster.id})"
        # A commit that no earlier test had, so that its runs are this test's alone.
        commit = checkout.push(pull.branch, workflows.files, f"{title}\n\n{uuid.uuid4()}")
        report.pull_request = pull.open(title, self.cluster.settings(CanarySettings).base_branch)
        progress.say(f"Opened {report.pull_request}")
        with ExitStack() as stack:
            running = {
                name: stack.enter_context(_beside(command)) if command else None
                for name, command in self.suites.items()
            }
            pull.follow(commit, self.timeout_minutes * 60, report)
            for name, process in running.items():
                report.suites[name] = (
                    "skipped" if not process else "failed" if process.wait() else "passed"
                )
        report.judge(workflows.jobs)


@contextmanager
def _beside(arguments: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    standard_error = 2
    with subprocess.Popen(
        [sys.executable, "-m", "osdc", *arguments], stdin=subprocess.DEVNULL, stdout=standard_error
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
