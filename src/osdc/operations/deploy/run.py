"""A deploy from start to end: check, diff, ask, apply, prune."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from osdc.clients import terminal
from osdc.clients.kube import kinds
from osdc.config.project import Cluster, Project
from osdc.model import wording
from osdc.model.errors import OsdcError
from osdc.modules import facts
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.artifacts.settings import ArtifactSettings
from osdc.operations import audit, guard, runner_image
from osdc.operations.deploy import aftercare, arc_version, gates, live_facts, prune, stand_ins
from osdc.operations.deploy.lock import deploy_lock
from osdc.operations.deploy.request import DeployOptions
from osdc.operations.deploy.rollout import Rollout
from osdc.operations.diff import live
from osdc.operations.target import Access, Target, is_eks, reach


def deploy(project: Project, cluster_id: str, access: Access, options: DeployOptions) -> None:
    began = time.time()
    cluster = project.cluster(cluster_id)
    options = replace(
        options,
        force=options.force or os.environ.get("HELM_FORCE_UPGRADE", "") not in {"", "0"},
        infrastructure=is_eks(access) if options.infrastructure is None else options.infrastructure,
    )
    if not options.modules:
        aftercare.validate_answers()
    gates.run_check(project, cluster_id, options.skip_check)
    if options.infrastructure:
        from osdc.operations.deploy import cloud

        target = cloud.prepare_and_reach(project, cluster, access, options)
    else:
        target = reach(access, project, cluster_id)
    with target:
        guard.verify_for_deploy(
            target.client, cluster_id, vouched_for=options.adopt or access.through_eks
        )
        with deploy_lock(target) as ensure_locked:
            deploy_locked(project, cluster, target, options, ensure_locked, began)
        if not options.modules:
            aftercare.offer_extras(project, cluster, target)


def deploy_locked(
    project: Project,
    cluster: Cluster,
    target: Target,
    options: DeployOptions,
    ensure_locked: Callable[[], None],
    began: float,
) -> None:
    """Deploy to a cluster that the caller has identified and locked."""
    client = target.client
    rollout, chosen_runner = prepare(project, cluster, target, options)
    names = [module.name for module in rollout.modules]
    installs_charts = bool(options.infrastructure) or target.kind == "sandbox"
    arc_version.refuse_skew(
        client, rollout.bundle, rollout.modules, installs_charts=installs_charts
    )
    changes = live.object_changes(
        client, rollout.bundle, rollout.modules, rollout.inventory, rollout.survey
    )
    if options.infrastructure:
        changes += live.release_changes(rollout.modules, rollout.inventory)
    if not options.allow_mass_delete:
        prune.refuse_mass_deletion(rollout.inventory, rollout.bundle, names)
    gates.confirm(cluster.id, changes, options)

    ensure_locked()
    guard.remember(client, cluster.id)
    who = audit.deployer(project.root, cluster.id)
    reason = {} if options.skip_check is None else {"skip_check": options.skip_check}
    with audit.recorded(client, "cmd", options.command, {**who, **reason}, began):
        if chosen_runner:
            rollout.learn(
                {facts.RUNNER_IMAGE.name: runner_image.record(client, chosen_runner).image}
            )
        live_facts.write(target, rollout.facts)
        if target.kind == "sandbox":
            stand_ins.create_base_nodes(client, cluster)
        for module in rollout.modules:
            with (
                nullcontext() if module.base else audit.recorded(client, "module", module.name, who)
            ):
                rollout.deploy(module.name, ensure_locked)
        ensure_locked()
        deleted = prune.prune(client, rollout.inventory, rollout.bundle, names)
        if not options.modules and cluster.general.recycle_karpenter_nodes:
            aftercare.refresh_nodes(target, recycle=True)
    _report(rollout, deleted, time.time() - began)


def prepare(
    project: Project, cluster: Cluster, target: Target, options: DeployOptions
) -> tuple[Rollout, runner_image.Locked | None]:
    """Render with every fact that can be had without changing anything."""
    known = live_facts.read(target)
    if image := cluster.settings(ArtifactSettings).agent_image:
        known = known.adding({facts.AGENT_IMAGE.name: image})
    rollout = Rollout(project, cluster, target, options, known)
    has_runners = any(o["kind"] == kinds.SCALE_SET.name for m in rollout.modules for o in m.objects)
    if options.infrastructure:
        from osdc.operations.deploy import cloud

        cloud.gather(project, cluster, target, rollout, has_runners=has_runners)
    if (
        not has_runners
        or cluster.settings(ArcSettings).runner_image_tag
        or target.kind == "sandbox"
    ):
        return rollout, None
    if not options.infrastructure:
        where = cluster.settings(ArcSettings).origin()
        raise OsdcError(f"{where}: a deploy of objects alone needs arc.runner_image_tag")
    chosen = runner_image.choose(target.client, cluster, runner_image.commit_of(project))
    rollout.learn({facts.RUNNER_IMAGE.name: chosen.image})
    return rollout, chosen


def _report(rollout: Rollout, deleted: int, seconds: float) -> None:
    cluster_id = rollout.bundle.cluster.id
    if rollout.skipped:
        terminal.say("\n  ".join(["Skipped:", *rollout.skipped]))
    enabled = {module.name for module in rollout.bundle.modules}
    for name, record in sorted(rollout.inventory.modules.items()):
        if name not in enabled and (record.objects or record.releases):
            terminal.warn(
                f"{name} is unlisted but still runs; see `osdc remove-module {cluster_id} {name}`"
            )
    written = wording.count(rollout.written, "object")
    terminal.say(f"Deployed {cluster_id} in {seconds:.1f} s: {written} written, {deleted} deleted")
