"""Smoke checks that logs arrive. Each stream has its own, so that one cannot hide the other."""

from collections.abc import Iterator

from osdc.modules.logging.settings import LoggingSettings
from osdc.modules.smoke import Problem, SmokeContext, has_series

_KEYS = ("loki-username", "loki-api-key-read")


def _fresh(context: SmokeContext, what: str, own_label: str, shipper: str) -> Iterator[Problem]:
    settings = context.cluster.settings(LoggingSettings)
    url = settings.grafana_cloud_loki_url.rstrip("/").removesuffix("/push") + "/query"
    stream = f'{{cluster="{context.cluster.name}", {own_label}=~".+"}}'
    if not has_series(
        context, url, f"sum(count_over_time({stream}[1h]))", settings.namespace, _KEYS
    ):
        fix = f"kubectl -n {settings.namespace} logs {shipper} names the cause"
        yield Problem(f"no {what} has reached the store for an hour", fix)


def fresh_journal(context: SmokeContext) -> Iterator[Problem]:
    """Loki has a line of a node's journal from the last hour. Needs EKS."""
    return _fresh(context, "line of a node's journal", "unit", "daemonset/alloy-logging")


def fresh_events(context: SmokeContext) -> Iterator[Problem]:
    """Loki has a Kubernetes event from the last hour. Needs EKS."""
    return _fresh(context, "Kubernetes event", "kind", "deployment/alloy-events")
