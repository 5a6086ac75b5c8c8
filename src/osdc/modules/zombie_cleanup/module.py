"""Declare and render `zombie-cleanup`."""

from collections.abc import Iterator

from osdc.model.names import RUNNER_NAMESPACE as NAMESPACE
from osdc.modules import cron_jobs, objects, pods
from osdc.modules.declaration import Module, Need, RenderContext, Rendered
from osdc.modules.monitoring.settings import MonitoringSettings
from osdc.modules.zombie_cleanup.settings import ZombieCleanupSettings

NAME = "zombie-cleanup"


def render(context: RenderContext) -> Iterator[Rendered]:
    settings = context.cluster.settings(ZombieCleanupSettings)
    if not settings.enabled:
        return
    gateway = ""
    if "monitoring" in context.enabled:
        gateway = context.cluster.settings(MonitoringSettings).pushgateway_url
    variables = {
        "TARGET_NAMESPACE": NAMESPACE,
        "PENDING_MAX_AGE_HOURS": f"{settings.pending_max_age_hours:g}",
        "RUNNING_MAX_AGE_HOURS": f"{settings.running_max_age_hours:g}",
        "BUSY_MAX_AGE_HOURS": f"{settings.busy_max_age_hours:g}",
        "DRY_RUN": settings.dry_run,
        "PUSHGATEWAY_URL": settings.pushgateway_url or gateway,
    }
    env, resources = pods.env(variables), pods.resources(("1", "512Mi"), ("4", "4Gi"))
    yield objects.service_account(NAME, NAMESPACE)
    yield from objects.grant(
        NAME,
        NAMESPACE,
        objects.account(NAME, NAMESPACE),
        objects.rule("pods", "get list delete"),
        objects.rule("ephemeralrunners", "get list", "actions.github.com"),
    )
    yield cron_jobs.cron_job(context.facts, NAME, NAMESPACE, settings.schedule, env, resources)


MODULE = Module(
    name=NAME,
    blocks=(ZombieCleanupSettings,),
    render=render,
    needs=lambda _cluster: [Need("arc", "it runs in the runners' namespace")],
)
