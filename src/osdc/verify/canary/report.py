"""The outcome of a canary test."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from osdc.model import wording

SUCCESS = "success"
SKIPPED = "skipped"

_JOBS_LISTED = 40


class JobResult(NamedTuple):
    name: str
    outcome: str
    """GitHub's conclusion, or the status of a job that did not finish."""
    wait_seconds: int | None = None
    url: str = ""


@dataclass
class Report:
    test: str
    cluster: str
    pull_request: str = ""
    jobs: list[JobResult] = field(default_factory=list)
    suites: dict[str, str] = field(default_factory=dict)
    """`passed`, `failed` or `skipped` for what ran beside the jobs."""
    problems: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.problems and "failed" not in self.suites.values()

    def judge(self, expected_jobs: int | None) -> None:
        """Of a workflow that we did not write, the jobs are not counted and may be skipped."""
        allowed = {SUCCESS} if expected_jobs else {SUCCESS, SKIPPED}
        if bad := sum(job.outcome not in allowed for job in self.jobs):
            self.problems.append(f"{wording.count(bad, 'job')} did not succeed")
        if not any(job.outcome != SKIPPED for job in self.jobs):
            self.problems.append("no job ran")
        elif expected_jobs and len(self.jobs) != expected_jobs:
            self.problems.append(f"GitHub reports {len(self.jobs)} of {expected_jobs} jobs")

    def to_json(self) -> dict[str, object]:
        return {**asdict(self), "jobs": [job._asdict() for job in self.jobs], "passed": self.passed}

    def __str__(self) -> str:
        many = len(self.jobs) > _JOBS_LISTED
        listed = [job for job in self.jobs if not many or job.outcome != SUCCESS]
        lines = [f"{self.test} of {self.cluster}: {self.pull_request}"]
        lines += [
            f"  {job.outcome:<12}{job.name}  {job.url if job.outcome != SUCCESS else ''}".rstrip()
            for job in listed
        ]
        if many:
            lines += self._per_label()
        lines += [f"  {outcome:<12}{suite}" for suite, outcome in self.suites.items()]
        return "\n".join([*lines, *self.problems, "PASSED" if self.passed else "FAILED"])

    def _per_label(self) -> list[str]:
        lines = []
        for name, total in Counter(job.name.partition(" (")[0] for job in self.jobs).items():
            jobs = [job for job in self.jobs if job.name.partition(" (")[0] == name]
            good, longest = (
                sum(j.outcome == SUCCESS for j in jobs),
                max(j.wait_seconds or 0 for j in jobs),
            )
            lines.append(f"  {f'{good}/{total}':<12}{name}, longest wait {longest} s")
        return lines
