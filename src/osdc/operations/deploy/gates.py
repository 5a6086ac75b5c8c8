"""What must hold, and be agreed to, before a deploy changes anything."""

from collections.abc import Sequence

from osdc.clients import terminal
from osdc.config.project import Cluster, Project
from osdc.model import wording
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding, FindingsError
from osdc.operations.deploy.request import DeployOptions
from osdc.operations.diff import report
from osdc.operations.diff.changes import Change

_DISRUPTIVE = {"replaces-nodes", "recreates-scale-set"}


def stop_on_errors(findings: Sequence[Finding]) -> None:
    for finding in findings:
        if finding.severity == "warning":
            terminal.show(str(finding))
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise FindingsError(errors)


def run_check(project: Project, cluster_id: str, skip_reason: str | None) -> None:
    if skip_reason is not None:
        terminal.warn(f"the check was skipped: {skip_reason}")
        return
    from osdc.checks import run

    findings = [f for f in run.check(project, [cluster_id]) if cluster_id in f.clusters]
    if errors := [str(finding) for finding in findings if finding.severity == "error"]:
        count = wording.count(len(errors), "error")
        advice = "in an emergency, --skip-check REASON goes on"
        raise OsdcError("\n".join([f"the check found {count} for {cluster_id}; {advice}", *errors]))
    if warnings := sum(finding.severity == "warning" for finding in findings):
        terminal.say(f"{wording.count(warnings, 'warning')}: see `osdc check {cluster_id}`")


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
    if options.confirmed or not (matters or terminal.preset_answer("OSDC_CONFIRM") == "no"):
        terminal.say(text)
        return
    terminal.show(text)
    terminal.require_confirmation(f"Deploy to {cluster.id}?")
