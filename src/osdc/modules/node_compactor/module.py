"""Declare and render the `node-compactor` part of the base."""

from collections.abc import Iterator

from osdc.agents.compactor import scope
from osdc.agents.compactor.scope import NAME, NAMESPACE
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.declaration import Module, RenderContext, Rendered
from osdc.modules.node_compactor.settings import CompactorSettings

_LABELS = {"app": NAME}
_PORT_NAME = "metrics"


def _access() -> Iterator[Manifest]:
    account = objects.account(NAME, NAMESPACE)
    yield objects.service_account(NAME, NAMESPACE)
    yield from objects.grant(
        NAME,
        "",
        account,
        objects.rule("nodes", "get list watch patch"),
        objects.rule("pods namespaces", "list watch"),
        objects.rule("nodepools", "list watch", "karpenter.sh"),
    )
    # Both names, since replicas of both modes run while `dry_run` is being changed.
    leases = [scope.lease_name(dry_run=mode) for mode in (False, True)]
    states = [scope.state_name(dry_run=mode) for mode in (False, True)]
    yield from objects.grant(
        NAME,
        NAMESPACE,
        account,
        objects.rule("leases", "create", "coordination.k8s.io"),
        objects.rule("leases", "get update", "coordination.k8s.io", resourceNames=leases),
        objects.rule("configmaps", "get create patch", resourceNames=states),
    )
    events = objects.rule("events", "create")
    yield from objects.grant(f"{NAME}-events", scope.EVENT_NAMESPACE, account, events)


def _probe(path: str, period: int, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": _PORT_NAME},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def _pod(context: RenderContext, settings: CompactorSettings) -> Manifest:
    container = pods.agent_container(
        context.facts,
        "compactor",
        ["osdc", "compactor", "run"],
        env=pods.env(settings.for_agent().to_environment()),
        ports=[{"name": _PORT_NAME, "containerPort": settings.metrics_port}],
        # No CPU limit: throttling would only keep a pending pod waiting.
        resources={"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        startupProbe=_probe(scope.HEALTH_PATH, period=5, failures=60),
        livenessProbe=_probe(scope.HEALTH_PATH, period=10, failures=7),
        readinessProbe=_probe(scope.READINESS_PATH, period=5, failures=3),
        securityContext=pods.CONFINED,
    )
    return {
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "terminationGracePeriodSeconds": scope.GRACE_SECONDS,
        **pods.on_base(),
        "topologySpreadConstraints": [
            {**constraint, "whenUnsatisfiable": "ScheduleAnyway"}
            for constraint in pods.spread_over_hosts(_LABELS)
        ],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
    }


def render(context: RenderContext) -> Iterator[Rendered]:
    settings = context.cluster.settings(CompactorSettings)
    if not settings.enabled:
        return
    yield from _access()
    yield objects.workload(
        "Deployment",
        NAME,
        NAMESPACE,
        _pod(context, settings),
        replicas=settings.replicas,
        # A new replica is ready before an old one stops, so a rollout untaints no node.
        strategy=objects.rolling_update(0, maxSurge=1),
        minReadySeconds=5,
    )
    yield objects.disruption_budget(
        NAME, NAMESPACE, _LABELS, maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"
    )
    port = {"name": _PORT_NAME, "port": settings.metrics_port, "targetPort": _PORT_NAME}
    yield objects.service(NAME, NAMESPACE, _LABELS, [port])


MODULE = Module(name=NAME, base=True, blocks=(CompactorSettings,), render=render)
