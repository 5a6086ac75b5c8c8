"""Search for a cheaper fleet, and hold the result to `check`."""

from collections.abc import Callable, Iterable
from pathlib import Path

from osdc.capacity import setup
from osdc.capacity.optimizer import changes, proposal
from osdc.capacity.optimizer.proposal import Request
from osdc.capacity.reports import caveats, optimization
from osdc.capacity.reports.report import Report
from osdc.capacity.simulation.workers import Workers
from osdc.config.project import Project
from osdc.model import progress, wording
from osdc.model.findings import Finding


def optimize(
    project: Project,
    cluster_id: str,
    request: Request,
    out: Path | None,
    check: Callable[[Project], Iterable[Finding]],
) -> Report:
    if out:
        changes.require_new_folder(project, out)
    current = setup.build(project, cluster_id, request.prices)
    caveats.unknown_labels(current, request.load)
    findings = list(check(project))
    known = set(map(_identity, findings))

    def objections(changed: Project) -> list[Finding]:
        return [f for f in check(changed) if f.severity != "note" and _identity(f) not in known]

    with (
        progress.counting("simulating days", request.simulated_days) as advance,
        Workers(advance) as pool,
    ):
        found = proposal.propose(project, current, request, pool, objections)
    if out:
        found.changes.write(out)
        progress.say(f"wrote the project to {out}")
    report = optimization.report(found, request)
    if errors := sum(finding.severity == "error" for finding in findings):
        report.warnings.append(
            f"`osdc check` finds {wording.count(errors, 'error')} in this project already, which "
            "optimize does not mend"
        )
    return report


def _identity(finding: Finding) -> tuple[str, ...]:
    """Leave out the line and the figures, which an edit moves."""
    return (
        finding.rule,
        finding.severity,
        finding.subject,
        finding.origin.file if finding.origin else "",
    )
