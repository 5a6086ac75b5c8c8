"""What the compactor would do now."""

import time

from osdc.agents.compactor import cache, planning, scope
from osdc.agents.compactor.decisions import Plan
from osdc.agents.compactor.store import Store
from osdc.cluster import target
from osdc.config.project import Project
from osdc.model import progress
from osdc.modules.node_compactor.settings import CompactorSettings


def preview(access: target.Access, project: Project, cluster_id: str) -> Plan:
    """Plan with the project's settings, and the peaks and cooldowns of the running compactor."""
    block = project.cluster(cluster_id).settings(CompactorSettings)
    settings = block.for_agent()
    with target.connect(access, project, cluster_id) as cluster:
        state = Store(cluster.client, scope.NAMESPACE, dry_run=settings.dry_run).load()
        seen = cache.Cache(cluster.client, settings, scope.DEPLOYED)
        seen.read_once()
    if seen.lacks_karpenter():
        progress.warn(cache.NO_KARPENTER)
    if not block.enabled or block.dry_run:
        why = "is in a dry run" if block.enabled else "is not enabled"
        progress.say(f"The compactor of {cluster_id} {why}, so it will do none of this.")
    return planning.plan(seen.snapshot(state.memory), settings, time.time())
