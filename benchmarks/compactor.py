"""The running compactor on a real API server, against listing everything every 7 s.

1,000 nodes, 20,000 pods and 20 pod changes a second. Creating the pods takes most of the few
minutes that this needs; `--nodes N` makes it smaller, but the targets are for the full size.
"""

import argparse
import json
import math
import os
import queue
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import _compactor_load as load
import httpx

from osdc.agents.compactor import scope
from osdc.agents.compactor.records import NodeReader, NodeRecord
from osdc.agents.compactor.settings import Settings
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.mirror import Mirror
from osdc.model import names
from osdc.modules import registry, rendering
from osdc.sandbox import lifecycle

FLEET = Path(__file__).resolve().parents[2] / "shared" / "pytorch-fleet"
INTERVAL = 7
WINDOW_SECONDS = 6 * INTERVAL
BASELINE_ROUNDS = 3
LEAST_TIMES_CHEAPER = 20
MOST_MB = 150
MOST_REOPEN_SECONDS = 1
SETTINGS = Settings(
    interval_seconds=INTERVAL,
    min_node_age_seconds=0,
    taint_rate=1,
    spare_capacity_nodes=0,
    spare_capacity_ratio=0,
    metrics_host="127.0.0.1",
    metrics_port=0,
)


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.5)


class Compactor:
    def __init__(self, kubeconfig: Path, log: Path) -> None:
        self._log = log
        with log.open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "osdc", "--kubeconfig", kubeconfig, "compactor", "run"],
                env={**os.environ, **SETTINGS.to_environment()},
                stderr=stderr,
            )

    def cycles(self, status: str) -> float:
        """Scrape the metrics, as Prometheus does."""
        if not (port := re.search(r"metrics on port (\d+)", self._log.read_text())):
            return 0
        text = httpx.get(f"http://127.0.0.1:{port[1]}/metrics", trust_env=False, timeout=60).text
        return float(re.findall(rf'reconcile_cycles_total{{status="{status}"}} (\S+)', text)[0])

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def steady_use(compactor: Compactor, churn: load.Churn) -> tuple[float, float]:
    """Return the compactor's share of a core, and the pod changes a second that it saw."""
    cpu, changes, start = compactor.cpu_seconds(), churn.changes, time.monotonic()
    cycles = compactor.cycles("success")
    time.sleep(WINDOW_SECONDS)
    spent, elapsed = compactor.cpu_seconds() - cpu, time.monotonic() - start
    rate = (churn.changes - changes) / elapsed
    if compactor.cycles("success") - cycles < WINDOW_SECONDS / INTERVAL - 1:
        sys.exit("the compactor missed cycles, so its CPU time means nothing")
    return spent / elapsed, rate


def reopening_seconds(client: KubeClient) -> list[float]:
    """Fill the probe fleet pod by pod. Time each from before its creation to the reopened node."""
    reopened: queue.Queue[tuple[str, float]] = queue.Queue()

    def note(old: NodeRecord | None, new: NodeRecord | None) -> None:
        if old and new and old.tainted and not new.tainted:
            reopened.put((new.shape.name, time.monotonic()))

    read = NodeReader(SETTINGS.taint_key, scope.DEPLOYED)
    labels = f"{names.FLEET}={load.PROBE_FLEET}"
    nodes = Mirror(client, kinds.NODE, read, labels=labels, on_change=note)
    nodes.start()
    nodes.listed.wait(60)
    records = list(nodes.items().values())
    for spare in (record.shape.name for record in records if not record.tainted):
        # With the open node cordoned, only a closed one can take a pod.
        client.patch(kinds.NODE, spare, {"spec": {"unschedulable": True}})
    waits = []
    for index in range(sum(record.tainted for record in records)):
        start = time.monotonic()
        client.create(load.pod(f"probe-{index}", load.PROBE_FLEET, 90))
        node, at = reopened.get(timeout=60)
        waits.append(at - start)
        load.bind(client, f"probe-{index}", node)
    nodes.stop()
    return sorted(waits)


def baseline(client: KubeClient) -> tuple[float, int, float]:
    """Return the CPU seconds of one round at best, the pods, and the megabytes of JSON."""
    rounds = []
    for _ in range(BASELINE_ROUNDS):
        start = time.thread_time()
        bodies = [client.transport.request("GET", kind.path()) for kind in (kinds.POD, kinds.NODE)]
        pods, _nodes = (len(json.loads(body)["items"]) for body in bodies)
        rounds.append(time.thread_time() - start)
    return min(rounds), pods, sum(map(len, bodies)) / 1e6


def measure(folder: Path, size: int) -> list[tuple[str, bool]]:
    project = registry.load_project(FLEET)
    bundle = rendering.render(project, project.cluster("meta-prod-aws-ue2"))
    with lifecycle.temporary(folder, "api-server") as plane, plane.connect(timeout=300) as client:
        for manifest in bundle.select([scope.NAME])[0].objects:
            client.apply(manifest)
        churn = load.Churn(client, load.populate(client, size, probes=size // 10 + 1))
        kubeconfig = plane.account_kubeconfig(client, scope.NAME, scope.NAMESPACE)
        compactor = Compactor(kubeconfig, folder / "compactor.log")
        try:
            churn.start()
            wait_for("the first closings", lambda: compactor.cycles("success") >= 2)
            share, rate = steady_use(compactor, churn)
            waits = reopening_seconds(client)
            peak, errors = compactor.peak_mb(), compactor.cycles("error")
        finally:
            churn.done.set()
            compactor.process.kill()
        round_seconds, pods, megabytes = baseline(client)
    cheaper = round_seconds / INTERVAL / share
    p99 = waits[math.ceil(len(waits) * 0.99) - 1]
    return [
        (
            f"load: {size:,} nodes, {pods:,} pods, {megabytes:.0f} MB of JSON, "
            f"{rate:.1f} pod changes a second, {errors:.0f} failed cycles",
            rate >= 0.95 * load.CHANGES_A_SECOND and not errors,
        ),
        (
            f"CPU: {share:.2%} of a core against the baseline's {round_seconds / INTERVAL:.1%}, "
            f"or 1/{cheaper:.0f} (target 1/{LEAST_TIMES_CHEAPER})",
            cheaper >= LEAST_TIMES_CHEAPER,
        ),
        (f"memory: {peak:.0f} MB at its peak (target {MOST_MB})", peak <= MOST_MB),
        (
            f"{len(waits)} pending pods to reopened nodes: "
            f"median {waits[len(waits) // 2]:.2f} s, "
            f"99th percentile {p99:.2f} s (target {MOST_REOPEN_SECONDS})",
            p99 <= MOST_REOPEN_SECONDS,
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(Path(folder), parser.parse_args().nodes)
    for text, met in figures:
        print(f"{text}: {'met' if met else 'MISSED'}")
    return int(not all(met for _, met in figures))


if __name__ == "__main__":
    sys.exit(main())
