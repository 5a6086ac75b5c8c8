"""Declare and render `logging`."""

from collections.abc import Iterator
from functools import partial
from string import Template

from osdc.modules import alloy, objects, pods
from osdc.modules.declaration import Module, Provided, RenderContext, Rendered, asset
from osdc.modules.logging.settings import LoggingSettings

_JOURNAL_RESOURCES = pods.resources(("500m", "1Gi"), ("3", "2Gi"))
_EVENTS_RESOURCES = pods.resources(("500m", "1Gi"), ("2", "4Gi"))


def render(context: RenderContext) -> Iterator[Rendered]:
    cluster = context.cluster
    settings = cluster.settings(LoggingSettings)
    namespace = settings.namespace

    def config(source: str) -> str:
        return Template(f"{asset(__file__, source)}\n{asset(__file__, 'write.alloy')}").substitute(
            cluster=cluster.name,
            namespace=namespace,
            url=settings.grafana_cloud_loki_url,
            password_file=alloy.PASSWORD_FILE,
        )

    shipper = partial(
        alloy.render, cluster, username_key="loki-username", password_key="loki-api-key-write"
    )
    yield objects.namespace(namespace)
    yield from shipper(
        "alloy-logging",
        namespace,
        config=config("journal.alloy"),
        resources=_JOURNAL_RESOURCES,
        env={"NODE_NAME": pods.NODE_NAME},
        process={"mounts": {"varlog": True}},
        controller={
            "type": "daemonset",
            "priorityClassName": "system-node-critical",
            "tolerations": pods.TOLERATE_EVERYTHING,
            "updateStrategy": objects.rolling_update("25%"),
        },
        # The chart's role reads every Secret, which nothing beside a job should.
        rbac={"create": False},
        serviceAccount={"automountServiceAccountToken": False},
    )
    yield Provided.daemon_set("alloy-logging", namespace, _JOURNAL_RESOURCES)

    events = objects.rule("events", "get list watch")
    yield from shipper(
        "alloy-events",
        namespace,
        config=config("events.alloy"),
        resources=_EVENTS_RESOURCES,
        controller={"type": "deployment", "replicas": 1, **pods.on_base()},
        # The chart's template breaks on an empty list.
        rbac={"rules": [events], "clusterRules": [events]},
    )
    yield Provided.deployment("alloy-events", namespace, 1, _EVENTS_RESOURCES)


MODULE = Module(name="logging", blocks=(LoggingSettings,), render=render)
