"""Smoke check that metrics arrive."""

from collections.abc import Iterator

from osdc.modules.monitoring.settings import MonitoringSettings
from osdc.modules.smoke import Problem, Skipped, SmokeContext, has_series

_QUERY_PATH = "/api/v1/query"


def fresh_metrics(context: SmokeContext) -> Iterator[Problem]:
    """`grafana_cloud_read_url` has a successful scrape from the last 5 minutes. Needs EKS."""
    settings = context.cluster.settings(MonitoringSettings)
    if not settings.grafana_cloud_url or not settings.grafana_cloud_read_url:
        raise Skipped("that needs monitoring.grafana_cloud_url and grafana_cloud_read_url")
    url = settings.grafana_cloud_read_url.rstrip("/").removesuffix(_QUERY_PATH) + _QUERY_PATH
    expression = f'count(max_over_time(up{{cluster="{context.cluster.name}"}}[5m]) == 1)'
    if not has_series(context, url, expression, settings.namespace, ("username", "password-read")):
        fix = f"kubectl -n {settings.namespace} logs deployment/alloy names the cause"
        yield Problem("no successful scrape has reached the store for 5 minutes", fix)
