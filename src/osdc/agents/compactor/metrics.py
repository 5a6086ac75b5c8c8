"""Prometheus metrics, under the names that dashboards and alerts already use."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from osdc.agents.compactor.decisions import TAINT, UNTAINT, Decision, Plan
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.snapshot import Node, Snapshot
from osdc.model.kube import resources

_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_OPERATIONS = ("taint", "untaint", "burst_untaint", "mandatory_untaint")
_UNTAINTS = {"burst": "burst_untaint", "fit": "untaint"}
_CONFIG = {
    "interval": "interval_seconds",
    "max_uptime_hours": "max_uptime_hours",
    "min_nodes": "min_nodes",
    "taint_cooldown": "taint_cooldown_seconds",
    "fleet_cooldown": "fleet_cooldown_seconds",
    "dry_run": "dry_run",
    "taint_key": "taint_key",
    "nodepool_label": "nodepool_label",
}


class Metrics(Collector):
    """Gauges are worked out at each scrape, so none outlives its node or fleet.

    Only the leader has them, so that a sum over replicas counts nothing twice.
    """

    def __init__(
        self, settings: Settings, leads: Callable[[], bool], nodes: Callable[[], Sequence[Node]]
    ) -> None:
        self.registry = CollectorRegistry()
        self._leads = leads
        self._nodes = nodes
        self._plan: Plan | None = None
        self._cycles = self._counter("node_compactor_reconcile_cycles", "Cycles.", "status")
        self._operations = self._counter(
            "node_compactor_taint_operations", "Writes of our taint.", "action", "status"
        )
        self._cooldown_blocks = self._counter(
            "node_compactor_cooldown_blocks", "Untaints that the taint cooldown put off."
        )
        self._fleet_cooldown_blocks = self._counter(
            "compactor_fleet_cooldown_blocks", "Taints that the fleet cooldown put off.", "fleet"
        )
        self._rate_blocks = self._counter(
            "compactor_rate_limit_blocks", "Taints that the rate put off.", "nodepool"
        )
        self._succeeded_at = Gauge(
            "node_compactor_last_success_timestamp_seconds",
            "When this replica last completed a cycle as leader.",
            registry=self.registry,
        )
        self.duration = Histogram(
            "node_compactor_reconcile_duration_seconds",
            "The length of a cycle.",
            buckets=_BUCKETS,
            registry=self.registry,
        )
        config = Info("node_compactor_config", "The settings.", registry=self.registry)
        config.info({label: settings.text(name) for label, name in _CONFIG.items()})
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        # A rate misses the first count of a series that does not start at 0.
        for status in ("success", "error"):
            self._cycles.labels(status)
            for action in _OPERATIONS:
                self._operations.labels(action, status)

    def count_cycle(self, status: str) -> None:
        self._cycles.labels(status).inc()
        if status == "success":
            self._succeeded_at.set_to_current_time()

    def successes(self) -> float:
        return _sum(self._cycles, lambda labels: labels["status"] == "success")

    def untaints(self) -> float:
        return _sum(self._operations, lambda labels: labels["action"] != "taint")

    def count_operation(self, decision: Decision, status: str) -> None:
        if decision.action == TAINT:
            self._operations.labels("taint", status).inc()
        elif decision.action == UNTAINT:
            action = _UNTAINTS.get(decision.cause, "mandatory_untaint")
            self._operations.labels(action, status).inc()

    def show(self, plan: Plan, snapshot: Snapshot) -> None:
        self._plan = plan
        nodes = {node.name: node for node in snapshot.nodes}
        for kept in plan.kept:
            if kept.cause == "rate":
                self._rate_blocks.labels(nodes[kept.node].pool).inc()
            elif kept.cause == "fleet-cooldown":
                self._fleet_cooldown_blocks.labels(nodes[kept.node].fleet).inc()
            elif kept.cause == "taint-cooldown" and nodes[kept.node].tainted:
                self._cooldown_blocks.inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        leads = self._leads()
        yield GaugeMetricFamily("node_compactor_leader", "1 on the leader.", value=int(leads))
        if leads and self._plan:
            nodes = [node for node in self._nodes() if node.managed]
            yield from _node_gauges(nodes, self._plan)
            yield from _plan_gauges(self._plan)
            yield _utilisation(nodes, self._plan)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(name, description, labels, registry=self.registry)


def _sum(counter: Counter, counts: Callable[[dict[str, str]], bool]) -> float:
    samples = (sample for family in counter.collect() for sample in family.samples)
    return sum(s.value for s in samples if s.name.endswith("_total") and counts(s.labels))


def _by_label(
    name: str, description: str, label: str, values: Iterable[tuple[str, float]]
) -> GaugeMetricFamily:
    sums: dict[str, float] = {}
    for key, value in values:
        sums[key] = sums.get(key, 0) + value
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for key, value in sorted(sums.items()):
        gauge.add_metric([key], value)
    return gauge


def _node_gauges(nodes: Sequence[Node], plan: Plan) -> Iterator[GaugeMetricFamily]:
    for name, description, values in (
        ("managed_nodes", "Managed nodes.", ((n.fleet, 1) for n in nodes)),
        ("tainted_nodes", "Tainted nodes.", ((n.fleet, n.tainted) for n in nodes)),
        ("workload_pods", "Pods, less DaemonSets.", ((n.fleet, len(n.pods)) for n in nodes)),
    ):
        yield _by_label(f"node_compactor_{name}", description, "fleet", values)
    reserved = ((n.pool, n.reserved) for n in nodes)
    yield _by_label("compactor_reserved_nodes", "Reserved nodes.", "nodepool", reserved)
    phantoms = ((n.pool, len(plan.phantoms.get(n.name, ()))) for n in nodes)
    yield _by_label(
        "compactor_phantom_load_pods", "Pending pods counted as load.", "nodepool", phantoms
    )


def _plan_gauges(plan: Plan) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily(
        "node_compactor_pending_pods_compatible",
        "Pending pods that match and fit a tainted node.",
        value=plan.compatible_pending,
    )
    for name, description, field in (
        ("spare_capacity_nodes", "Lightly used untainted nodes.", "spare"),
        ("spare_capacity_required", "Lightly used nodes to keep open.", "spare_required"),
        (
            "fleet_cooldown_remaining_seconds",
            "Time without taints.",
            "cooldown_remaining_seconds",
        ),
    ):
        values = ((report.fleet, getattr(report, field)) for report in plan.fleets)
        yield _by_label(f"compactor_{name}", description, "fleet", values)


def _utilisation(nodes: Sequence[Node], plan: Plan) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(
        "node_compactor_node_utilization_ratio",
        "Requests over allocatable, with DaemonSets and phantom load.",
        labels=["node", "nodepool", "resource"],
    )
    for node in nodes:
        used = resources.total([node.workload, node.daemons, *plan.phantoms.get(node.name, ())])
        for resource in ("cpu", "memory", "gpu"):
            if offered := getattr(node.shape.allocatable, resource):
                gauge.add_metric(
                    [node.name, node.pool, resource], getattr(used, resource) / offered
                )
    return gauge
