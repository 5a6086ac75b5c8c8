"""What is scraped: a ServiceMonitor or PodMonitor per target of the modules that run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects
from osdc.modules.harbor import registries
from osdc.modules.monitoring import series
from osdc.modules.monitoring.series import Wanted, named
from osdc.modules.monitoring.settings import PUSHGATEWAY

API_VERSION = "monitoring.coreos.com/v1"

_APP = "app.kubernetes.io/name"
_SYSTEM = "kube-system"
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_API_SERVER_ACCESS = {
    "scheme": "https",
    "bearerTokenFile": f"{_ACCOUNT}/token",
    "tlsConfig": {"caFile": f"{_ACCOUNT}/ca.crt", "serverName": "kubernetes"},
}
_DNS = (named("coredns_(dns_responses|cache_hits|cache_misses|nodecache_setup_errors)_total"),)
_NO_BUCKETS = [{"action": "drop", "sourceLabels": ["__name__"], "regex": ".*_bucket"}]


class _Target(NamedTuple):
    name: str
    """Also the `job` label of its series."""
    module: str
    namespace: str
    labels: Mapping[str, str]
    ports: Sequence[str] = ("metrics",)
    wanted: Wanted = ()
    """If empty, everything but histogram buckets."""
    endpoint: Mapping[str, Any] = {}
    per_node: bool = False


def _services(own: str, control_plane: Sequence[str]) -> Iterator[_Target]:
    yield _Target(
        "apiserver",
        "monitoring",
        "default",
        {"component": "apiserver", "provider": "kubernetes"},
        ["https"],
        [named("apiserver_(request_total|current_inflight_requests|storage_size_bytes)")],
        _API_SERVER_ACCESS,
    )
    yield _Target(
        "kube-state-metrics",
        "monitoring",
        own,
        {_APP: "kube-state-metrics"},
        ["http"],
        series.kube_state(control_plane),
        {"honorLabels": True},
    )
    yield _Target(
        "pushgateway", "monitoring", own, {_APP: PUSHGATEWAY}, ["http"], (), {"honorLabels": True}
    )
    yield _Target("dcgm-exporter", "monitoring", own, {"app": "dcgm-exporter"}, per_node=True)
    harbor = {"app": "harbor", "release": "harbor"}
    yield _Target("harbor", "harbor", registries.NAMESPACE, harbor, ["http-metrics"])
    yield _Target("node-compactor", "node-compactor", _SYSTEM, {"app": "node-compactor"})
    karpenter = named(
        "karpenter_(nodes|nodeclaims)_(created|terminated|disrupted)_total",
        "karpenter_nodepools_(usage|limit|allowed_disruptions)",
        "karpenter_cloudprovider_errors_total",
        "karpenter_scheduler_(queue_depth|unschedulable_pods_count)",
    )
    yield _Target(
        "karpenter", "karpenter", "karpenter", {_APP: "karpenter"}, ["http-metrics"], [karpenter]
    )
    yield _Target("keda", "keda", "keda", {_APP: "keda-operator"}, wanted=[named("keda_.*")])
    yield _Target("buildkit", "buildkit", "buildkit", {"app": "buildkitd"})
    yield _Target(
        "buildkit-haproxy",
        "buildkit",
        "buildkit",
        {"app": "buildkitd-lb"},
        wanted=[named("haproxy_(backend|frontend)_.*")],
    )
    yield _Target("pypi-cache", "pypi-cache", "pypi-cache", {"app": "pypi-cache"})


def _pods(own: str) -> Iterator[_Target]:
    """Targets without a Service, or with more pods than the 1,000 that its Endpoints hold."""
    yield _Target(
        "node-exporter",
        "monitoring",
        own,
        {_APP: "prometheus-node-exporter"},
        ["http-metrics"],
        [named("node_memory_Mem(Available|Total)_bytes", "node_nf_conntrack_entries(_limit)?")],
        per_node=True,
    )
    yield _Target("coredns", "monitoring", _SYSTEM, {"k8s-app": "kube-dns"}, wanted=_DNS)
    yield _Target(
        "nodelocaldns",
        "nodelocaldns",
        _SYSTEM,
        {"k8s-app": "node-local-dns"},
        ["metrics", "setup-metrics"],
        _DNS,
        per_node=True,
    )
    janitor = "image-cache-janitor"
    evictions = named("image_cache_janitor_(cache_size_bytes|gc_(evictions|eviction_errors)_total)")
    yield _Target(janitor, janitor, _SYSTEM, {"app": janitor}, wanted=[evictions], per_node=True)
    yield _Target("arc-controller", "arc", names.ARC_NAMESPACE, {_APP: "gha-rs-controller"})
    yield _Target(
        "arc-listeners",
        "arc",
        names.ARC_NAMESPACE,
        {"app.kubernetes.io/component": "runner-scale-set-listener"},
        endpoint={"interval": "3m"},
    )
    for tier in ("git-cache-central", "git-cache-warmer"):
        yield _Target(tier, "git-cache", _SYSTEM, {"app": tier}, per_node=True)


def _endpoint(target: _Target, port: str) -> Manifest:
    relabelings: list[Manifest] = [
        {"action": "replace", "targetLabel": "job", "replacement": target.name}
    ]
    if target.per_node:
        source = ["__meta_kubernetes_pod_node_name"]
        relabelings.append({"action": "replace", "sourceLabels": source, "targetLabel": "node"})
    return {
        "port": port,
        "interval": "60s",
        "relabelings": relabelings,
        "metricRelabelings": series.keep_only(target.wanted) if target.wanted else _NO_BUCKETS,
        **target.endpoint,
    }


def monitors(
    namespace: str, running: Collection[str], control_plane: Sequence[str]
) -> Iterator[Manifest]:
    for kind, field, targets in (
        ("ServiceMonitor", "endpoints", _services(namespace, control_plane)),
        ("PodMonitor", "podMetricsEndpoints", _pods(namespace)),
    ):
        for target in targets:
            if target.module in running:
                spec = {
                    "namespaceSelector": {"matchNames": [target.namespace]},
                    "selector": {"matchLabels": dict(target.labels)},
                    field: [_endpoint(target, port) for port in target.ports],
                }
                yield objects.manifest(API_VERSION, kind, target.name, namespace, spec=spec)
