"""One cluster's pull request for one test: open it, follow its runs, and leave nothing behind."""

from collections.abc import Iterator
from typing import Any

from osdc.clients import waiting
from osdc.clients.github import GitHub, GitHubError
from osdc.model import progress, wording
from osdc.model.kube import times
from osdc.verify.canary.report import SKIPPED, SUCCESS, JobResult, Report

POLL_SECONDS = 30.0
FIRST_RUN_SECONDS = 600.0

_ALREADY_ENDED = 409
_NO_SUCH_REF = (404, 422)
_FOR_GOOD = (401, 404)


class PullRequest:
    """The branch holds the cluster's id, so no other cluster's pull request is ever touched."""

    def __init__(self, github: GitHub, repository: str, branch: str) -> None:
        self._github = github
        self._repository = repository
        self._root = f"/repos/{repository}"
        self.branch = branch

    def _runs(self, **filters: str) -> list[Any]:
        runs = self._github.items(
            f"{self._root}/actions/runs", "workflow_runs", branch=self.branch, **filters
        )
        return [run for run in runs if run["head_branch"] == self.branch]

    def open(self, title: str, base: str) -> str:
        body = {
            "title": title,
            "head": self.branch,
            "base": base,
            "body": "Opened and closed by osdc.",
        }
        return str(self._github.call("POST", f"{self._root}/pulls", body)["html_url"])

    def _write(
        self, method: str, path: str, harmless: tuple[int, ...] = (), body: object = None
    ) -> Iterator[str]:
        try:
            self._github.call(method, self._root + path, body)
        except GitHubError as error:
            if error.status not in harmless:
                yield str(error)

    def clear(self) -> list[str]:
        """Cancel the branch's runs, close its pull requests and delete it. Return what failed."""
        failures: list[str] = []
        head = f"{self._repository.partition('/')[0]}:{self.branch}"
        try:
            for run in self._runs():
                if run["status"] != "completed":
                    failures += self._write(
                        "POST", f"/actions/runs/{run['id']}/cancel", (_ALREADY_ENDED,)
                    )
            for pull in list(self._github.items(f"{self._root}/pulls", state="open", head=head)):
                # GitHub ignores a filter that it cannot resolve.
                if pull["head"]["label"].lower() == head.lower():
                    failures += self._write(
                        "PATCH", f"/pulls/{pull['number']}", body={"state": "closed"}
                    )
        except GitHubError as error:
            failures.append(str(error))
        return [*failures, *self._write("DELETE", f"/git/refs/heads/{self.branch}", _NO_SUCH_REF)]

    def follow(self, commit: str, seconds: float, report: Report) -> None:
        """Wait for the commit's runs, and put their jobs and faults into the report."""
        runs: list[Any] = []
        for waited in waiting.rounds(seconds, every=POLL_SECONDS):
            try:
                runs = self._runs(head_sha=commit)
            except GitHubError as error:
                if error.status in _FOR_GOOD:
                    raise
                progress.warn(str(error))
            unfinished = sum(run["status"] != "completed" for run in runs)
            if (runs and not unfinished) or (not runs and waited >= FIRST_RUN_SECONDS):
                break
            elapsed = times.readable_duration(waited)
            progress.say(f"{unfinished} of {wording.count(len(runs), 'run')} unfinished, {elapsed}")
        if not runs:
            report.problems.append(
                "no workflow run started; are Actions on in the canary repository?"
            )
        for run in runs:
            outcome = run["conclusion"] or f"still {run['status']}"
            if outcome not in (SUCCESS, SKIPPED):
                report.problems.append(f"the run {run['html_url']} is {outcome}")
            report.jobs += map(
                _result, self._github.items(f"{self._root}/actions/runs/{run['id']}/jobs", "jobs")
            )


def _result(job: Any) -> JobResult:
    queued, started = job.get("created_at"), job.get("started_at")
    wait = (
        int(times.parse_timestamp(started) - times.parse_timestamp(queued))
        if queued and started
        else None
    )
    return JobResult(
        job["name"], job["conclusion"] or job["status"], wait, job.get("html_url") or ""
    )
