"""Smoke check of the compactor."""

from collections.abc import Iterator

from osdc.agents.compactor import scope
from osdc.modules.node_compactor.settings import CompactorSettings
from osdc.modules.smoke import Problem, Skipped, SmokeContext


def compactor_cycling(context: SmokeContext) -> Iterator[Problem]:
    """The compactor has a leader, and a cycle in the last two minutes."""
    settings, live = context.cluster.settings(CompactorSettings), context.live
    if not settings.enabled:
        raise Skipped("the compactor is switched off")
    if scope.lease_name(dry_run=settings.dry_run) not in live.objects("Lease", scope.NAMESPACE):
        live.require_eks("running containers")
    if cause := live.why_compactor_is_idle(dry_run=settings.dry_run):
        fix = f"kubectl -n {scope.NAMESPACE} logs -l app={scope.NAME} names the cause"
        yield Problem(f"the compactor is not cycling: {cause}", fix)
