"""The end of a whole deploy: fresh nodes, and the smoke checks."""

from osdc.cli import terminal
from osdc.clients import variables
from osdc.cluster.target import Target
from osdc.config.project import Cluster, Project
from osdc.model import progress

TAINT = "OSDC_TAINT_NODES"
SMOKE = "OSDC_SMOKE"


def validate_answers() -> None:
    """Fail now on an answer that would otherwise fail after the work."""
    for variable in (TAINT, SMOKE):
        if variables.preset_answer(variable, "no") == "ask" and not terminal.interactive():
            terminal.confirm("the questions at the end of a deploy", variable)


def refresh_nodes(target: Target, *, recycle: bool) -> None:
    from osdc.operate import recycle as recycling
    from osdc.operate import refresh

    outcome = recycling.recycle_nodes(target) if recycle else refresh.taint_nodes(target)
    for result in outcome.results:
        if result.state == "waiting":
            progress.say(str(result))
    progress.say(outcome.summary())
    outcome.raise_if_failed()


def offer_extras(project: Project, cluster: Cluster, target: Target) -> None:
    recycled = cluster.general.recycle_karpenter_nodes
    if not recycled and terminal.offer(
        "Taint the runner nodes, so that new jobs get fresh ones?", TAINT
    ):
        refresh_nodes(target, recycle=False)
    if terminal.offer("Run the smoke checks?", SMOKE):
        from osdc.verify.smoke import run

        run.smoke_after_deploy(project, cluster, target)
