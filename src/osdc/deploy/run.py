"""A deploy from start to end: check, diff, ask, apply, prune."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from osdc.cli import post_deploy
from osdc.clients.kube import kinds
from osdc.cluster import audit, guard, runner_image
from osdc.cluster.lock import deploy_lock
from osdc.cluster.target import Access, Target, is_eks, reach
from osdc.config.project import Cluster, Project
from osdc.deploy import arc_version, gates, prune, settling, steps, stranding
from osdc.deploy.rollout import Rollout
from osdc.deploy.steps import DeployOptions
from osdc.diff import live
from osdc.model import progress, wording
from osdc.model.errors import OsdcError
from osdc.modules import facts
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.artifacts.settings import ArtifactSettings


def deploy(project: Project, cluster_id: str, access: Access, options: DeployOptions) -> None:
    began = time.time()
    cluster = project.cluster(cluster_id)
    options = resolved(options, access)
    if not options.modules:
        post_deploy.validate_answers()
    with checked_target(project, cluster, access, options) as target:
        with deploy_lock(target) as ensure_locked:
            deploy_locked(project, cluster, target, options, ensure_locked, began)
        if not options.modules:
            post_deploy.offer_extras(project, cluster, target)


def resolved(options: DeployOptions, access: Access) -> DeployOptions:
    return replace(
        options,
        force=options.force or os.environ.get("HELM_FORCE_UPGRADE", "") not in {"", "0"},
        infrastructure=is_eks(access) if options.infrastructure is None else options.infrastructure,
    )


@contextmanager
def checked_target(
    project: Project, cluster: Cluster, access: Access, options: DeployOptions
) -> Iterator[Target]:
    """Yield the cluster, once the check, the preflight and the guard have passed."""
    gates.run_check(project, cluster.id, options.skip_check)
    if options.infrastructure:
        from osdc.deploy import cloud

        target = cloud.prepare_and_reach(project, cluster, access, options)
    else:
        target = reach(access, project, cluster.id)
    with target:
        guard.verify_for_deploy(
            target.client, cluster.id, vouched_for=options.adopt or access.through_eks
        )
        yield target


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
    installs_charts = bool(options.infrastructure) or target.has_stand_ins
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
    if options.modules:
        stranding.refuse(client, cluster.id, rollout.modules, changes)
    gates.confirm(cluster, changes, options)

    ensure_locked()
    guard.remember(client, cluster.id)
    who = audit.deployer(project.root, cluster.id)
    reason = {} if options.skip_check is None else {"skip_check": options.skip_check}
    with audit.recorded(client, "cmd", options.command, {**who, **reason}, began):
        if chosen_runner and not runner_image.read_only():
            with steps.named("locking the runner image"):
                locked = runner_image.record(client, chosen_runner)
            rollout.learn({facts.RUNNER_IMAGE.name: locked.image})
        with steps.named("recording the cluster's facts"):
            target.record_facts(rollout.facts)
        with steps.named("preparing the cluster"):
            target.prepare(cluster, project.root)
        for module in rollout.modules:
            with (
                nullcontext() if module.base else audit.recorded(client, "module", module.name, who)
            ):
                rollout.deploy(module.name, ensure_locked)
        ensure_locked()
        with steps.named("pruning"):
            deleted = prune.prune(client, rollout.inventory, rollout.bundle, names)
        if not options.modules and cluster.general.recycle_karpenter_nodes:
            with steps.named("recycling the nodes"):
                post_deploy.refresh_nodes(target, recycle=True)
    if options.infrastructure:
        settling.wait_for_rollouts(client, rollout.written, cluster.id)
        _check_listeners(target, names)
    _report(rollout, deleted, time.time() - began)


def prepare(
    project: Project, cluster: Cluster, target: Target, options: DeployOptions
) -> tuple[Rollout, runner_image.Locked | None]:
    """Render with every fact that can be had without changing anything."""
    known = target.facts()
    if image := cluster.settings(ArtifactSettings).agent_image:
        known = known.adding({facts.AGENT_IMAGE.name: image})
    rollout = Rollout(project, cluster, target, options, known)
    has_runners = any(o["kind"] == kinds.SCALE_SET.name for m in rollout.modules for o in m.objects)
    arc = cluster.settings(ArcSettings)
    chosen = None
    if has_runners and not arc.runner_image_tag and not target.has_stand_ins:
        if not options.infrastructure:
            raise OsdcError(f"{arc.origin()}: a deploy of objects alone needs arc.runner_image_tag")
        chosen = runner_image.choose(target.client, cluster, runner_image.commit_of(project))
        rollout.learn({facts.RUNNER_IMAGE.name: chosen.image})
    if options.infrastructure:
        from osdc.deploy import cloud

        cloud.gather(project, cluster, target, rollout, options, has_runners=has_runners)
    return rollout, chosen


def _check_listeners(target: Target, modules: list[str]) -> None:
    from osdc.deploy import listeners

    if "arc" in modules:
        listeners.restart_outdated(target)
    if any(name.startswith("arc-runners") for name in modules):
        listeners.warn_of_faults(target)


def _report(rollout: Rollout, deleted: int, seconds: float) -> None:
    cluster_id = rollout.bundle.cluster.id
    if rollout.skipped:
        progress.say("\n  ".join(["Skipped:", *rollout.skipped]))
    enabled = {module.name for module in rollout.bundle.modules}
    for name, record in sorted(rollout.inventory.modules.items()):
        if name not in enabled and (record.objects or record.releases):
            progress.warn(
                f"{name} is unlisted but still runs; see `osdc remove-module {cluster_id} {name}`"
            )
    written = wording.count(len(rollout.written), "object")
    progress.say(f"Deployed {cluster_id} in {seconds:.1f} s: {written} written, {deleted} deleted")
