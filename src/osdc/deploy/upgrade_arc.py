"""Move ARC across a minor version. In place, either order makes it delete the scale sets."""

import time
from dataclasses import replace

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.cluster import audit, guard, removal
from osdc.cluster.lock import deploy_lock
from osdc.cluster.target import Access
from osdc.config.project import Project
from osdc.deploy import arc_version, run
from osdc.deploy.steps import DeployOptions
from osdc.model import names, progress, wording
from osdc.model.arc import chart
from osdc.model.kube.manifests import ObjectKey
from osdc.modules.arc.settings import ArcSettings
from osdc.operate import runners


def upgrade_arc(
    project: Project, cluster_id: str, access: Access, options: DeployOptions, drain_seconds: float
) -> None:
    """Drain, delete the scale sets, upgrade the CRDs and the controller, and create them again.

    Each step looks at the cluster first, so an interrupted upgrade is finished by the next.
    """
    began = time.time()
    cluster = project.cluster(cluster_id)
    wanted = cluster.settings(ArcSettings).chart_version
    modules = ("arc", *(name for name in cluster.modules if name.startswith("arc-runners")))
    options = run.resolved(replace(options, command="upgrade-arc", modules=modules), access)
    with (
        run.checked_target(project, cluster, access, options) as target,
        deploy_lock(target) as ensure_locked,
    ):
        client = target.client
        # Whatever can fail without a change, such as resolving the runner image, fails now.
        rollout, _ = run.prepare(project, cluster, target, options)
        if not options.infrastructure and not target.has_stand_ins:
            arc_version.refuse_skew(client, rollout.bundle, rollout.modules, installs_charts=False)
        outdated = [
            (
                kinds.SCALE_SET.api_version,
                ObjectKey(
                    kinds.SCALE_SET.group, kinds.SCALE_SET.name, names.RUNNER_NAMESPACE, m["name"]
                ),
            )
            for m in arc_version.live_scale_sets(client)
            if not chart.versions_agree(m.get("labels", {}).get(chart.VERSION_LABEL, ""), wanted)
        ]
        live = arc_version.live_controller_version(client) or "none"
        progress.show(
            f"ARC {live} -> {wanted}: {wording.count(len(outdated), 'scale set')} will be drained, "
            "deleted and created again. Running jobs finish; new ones wait on GitHub."
        )
        terminal.require_confirmation(f"Upgrade ARC on {cluster_id}?")
        guard.remember(client, cluster_id)
        if outdated:
            with audit.recorded(
                client, "cmd", "upgrade-arc-drain", audit.deployer(project.root, cluster_id)
            ):
                runners.drain(target, timeout=drain_seconds, taint=False).raise_if_failed()
                ensure_locked()
                removal.delete_objects(client, outdated)
        run.deploy_locked(
            project, cluster, target, replace(options, confirmed=True), ensure_locked, began
        )
