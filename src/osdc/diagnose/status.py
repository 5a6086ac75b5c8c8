"""`osdc status`: the jobs of each runner, and the nodes of each fleet."""

import time
from collections import Counter
from typing import NamedTuple

from osdc.agents.compactor import scope, settings
from osdc.clients.kube import kinds
from osdc.cluster.snapshot import Snapshot, grouped
from osdc.cluster.target import Target
from osdc.diagnose import job_path
from osdc.model import instances, names
from osdc.model.arc import scale_sets as arc_scale_sets
from osdc.model.kube import resources
from osdc.model.kube.manifests import Manifest, by_name
from osdc.model.kube.nodes import Node
from osdc.model.kube.pods import Pod
from osdc.model.kube.resources import Resources

_BASE_FLEET = "base"


class RunnerRow(NamedTuple):
    name: str
    running: int
    waiting: int
    """Jobs that the cluster has taken and not started. GitHub keeps those beyond the cap."""
    cap: int | None
    longest_wait_seconds: int

    @property
    def at_cap(self) -> bool:
        return self.cap is not None and self.running + self.waiting >= self.cap


class FleetRow(NamedTuple):
    name: str
    nodes: int
    closed: int
    """Nodes that take no new pod: tainted, cordoned, not ready or leaving."""
    cpu: float
    """The share of allocatable that pods request, as are `memory` and `gpu`."""
    memory: float
    gpu: float | None
    usd_per_hour: float
    unpriced_nodes: int


class Overview(NamedTuple):
    runners: list[RunnerRow]
    fleets: list[FleetRow]

    @property
    def usd_per_hour(self) -> float:
        return round(sum(fleet.usd_per_hour for fleet in self.fleets), 4)

    def to_json(self) -> dict[str, object]:
        return {
            "runners": [row._asdict() for row in self.runners],
            "fleets": [row._asdict() for row in self.fleets],
            "usd_per_hour": self.usd_per_hour,
        }


def read(target: Target) -> Overview:
    snapshot = Snapshot(
        target.client, Snapshot.pods, Snapshot.nodes, Snapshot.scale_sets, Snapshot.runners
    )
    compactor = target.client.get(kinds.DEPLOYMENT, scope.NAME, scope.NAMESPACE)
    closings = {names.REFRESH_TAINT, names.COMPACTOR_TAINT, settings.deployed_taint_key(compactor)}
    scale_sets = sorted(by_name(snapshot.scale_sets).items())
    fleets = sorted(grouped(snapshot.nodes, _fleet_of).items())
    rows = [_runner_row(snapshot, name, scale_set) for name, scale_set in scale_sets]
    return Overview(
        _with_queue(target, rows),
        [_fleet_row(snapshot, name, nodes, closings) for name, nodes in fleets],
    )


def _with_queue(target: Target, rows: list[RunnerRow]) -> list[RunnerRow]:
    """Add the jobs that wait at GitHub, whose queue only a sandbox lets us see."""
    now = time.time()
    queues = grouped(target.queued_jobs(), lambda job: job.scale_set)
    return [
        row._replace(waiting=len(queue), longest_wait_seconds=int(now - queue[0].queued_at))
        if len(queue := queues.get(row.name, [])) > row.waiting
        else row
        for row in rows
    ]


def _fleet_of(node: Node) -> str:
    return node.metadata.labels.get(names.FLEET) or node.pool or _BASE_FLEET


def _runner_row(snapshot: Snapshot, name: str, scale_set: Manifest) -> RunnerRow:
    needs_job_pod = bool(job_path.hook_config_map(scale_set))

    def started(pod: Pod) -> bool:
        doing_the_work = snapshot.job_pods.get(pod.name, ()) if needs_job_pod else (pod,)
        return any(one.status.phase != "Pending" for one in doing_the_work)

    pods = snapshot.runner_pods_of(name)
    waits = [pod.metadata.age(snapshot.now) for pod in pods if not started(pod)]
    running = len(pods) - len(waits)
    waits += [
        runner.metadata.age(snapshot.now)
        for runner in snapshot.runners_of(name)
        if not runner.finished and runner.name not in snapshot.runner_pods
    ]
    cap = arc_scale_sets.live_cap(scale_set)
    return RunnerRow(name, running, len(waits), cap, int(max(waits, default=0)))


def _takes_no_pod(node: Node, closings: set[str]) -> bool:
    closed = node.spec.unschedulable or any(map(node.taint, closings))
    return closed or node.leaving or not node.ready


def _fleet_row(snapshot: Snapshot, name: str, nodes: list[Node], closings: set[str]) -> FleetRow:
    room = resources.total(Resources.parse(node.status.allocatable) for node in nodes)
    used = resources.total(snapshot.used(node.name) for node in nodes)
    prices, types = instances.list_prices(), Counter(node.instance_type for node in nodes)

    def share(taken: int, of: int) -> float:
        return round(taken / of, 4) if of else 0.0

    return FleetRow(
        name,
        len(nodes),
        sum(_takes_no_pod(node, closings) for node in nodes),
        share(used.cpu, room.cpu),
        share(used.memory, room.memory),
        share(used.gpu, room.gpu) if room.gpu else None,
        round(sum(prices.get(kind, 0) * count for kind, count in types.items()), 4),
        sum(count for kind, count in types.items() if kind not in prices),
    )
