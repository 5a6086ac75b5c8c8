"""What must hold, and be agreed to, before a deploy changes anything."""

from collections.abc import Sequence

from osdc.cli import terminal
from osdc.clients import variables
from osdc.config.project import Cluster, Project
from osdc.deploy.steps import DeployOptions
from osdc.diff import report
from osdc.diff.changes import Change
from osdc.model import progress, wording
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding, FindingsError

_DISRUPTIVE = {"replaces-nodes", "recreates-scale-set"}


def stop_on_errors(findings: Sequence[Finding]) -> None:
    for finding in findings:
        if finding.severity == "warning":
            progress.show(str(finding))
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise FindingsError(errors)


def run_check(project: Project, cluster_id: str, skip_reason: str | None) -> None:
    if skip_reason is not None:
        progress.warn(f"the check was skipped: {skip_reason}")
        return
    from osdc.checks import run

    findings = [f for f in run.check(project, [cluster_id]) if cluster_id in f.clusters]
    if errors := [str(finding) for finding in findings if finding.severity == "error"]:
        count = wording.count(len(errors), "error")
        advice = "in an emergency, --skip-check REASON goes on"
        raise OsdcError("\n".join([f"the check found {count} for {cluster_id}; {advice}", *errors]))
    if warnings := sum(finding.severity == "warning" for finding in findings):
        progress.say(f"{wording.count(warnings, 'warning')}: see `osdc check {cluster_id}`")


def confirm(cluster: Cluster, changes: Sequence[Change], options: DeployOptions) -> None:
    """Show the changes and ask. `deploy-module` asks only if they disrupt something."""
    recycles = not options.modules and cluster.general.recycle_karpenter_nodes
    text = report.as_text(changes, brief=True, recycles=recycles)
    if options.command.startswith("deploy-module"):
        matters = any(
            change.action == "delete" or change.effect in _DISRUPTIVE or change.intake
            for change in changes
        )
    else:
        matters = bool(changes or options.infrastructure)
    if options.confirmed or not (matters or variables.preset_answer("OSDC_CONFIRM") == "no"):
        progress.say(text)
        return
    progress.show(text)
    terminal.require_confirmation(f"Deploy to {cluster.id}?")
