"""`status`, `doctor` and `why` on 1,000 nodes and 20,000 pods, against `kubectl get` of the same.

The cluster is PyTorch's largest, deployed to a real API server. Each figure is the wall-clock
time of a whole process. Filling the server takes most of the run.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from osdc.clients import programs
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.karpenter.pools import Offering
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.arc_runners import resolve
from tests.support import projects, sandbox_fixtures
from tests.support.still_fleet import RUNNERS, RUNNING, Fleet

CLUSTER = "meta-prod-aws-ue2"
NODES = 1000
PODS_PER_NODE = 20
JOBS_PER_NODE = 0.9
RUNNER = "l-x86iamx-8-16"


def node(name: str, offer: Offering) -> Manifest:
    status = {
        "capacity": {"memory": f"{offer.instance.memory_mib}Mi"},
        "allocatable": offer.node.allocatable.to_quantities(),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    spec = {"taints": [taint.to_manifest() for taint in offer.node.taints]}
    return objects.manifest("v1", "Node", name, labels=offer.node.labels, spec=spec, status=status)


def pod(name: str, namespace: str, spec: Manifest, on: str, labels: dict[str, str]) -> Manifest:
    containers = [{"image": "x", **c, "name": c["name"].lstrip("$")} for c in spec["containers"]]
    whole = {**spec, "containers": containers, "nodeName": on}
    return objects.manifest("v1", "Pod", name, namespace, labels=labels, spec=whole)


def population(fleet: Fleet, nodes: int) -> Iterator[Manifest]:
    """Yield nodes of every pool, a job on most, and small pods on all."""
    jobs = int(nodes * JOBS_PER_NODE)
    bundle, project = projects.render(fleet.root, CLUSTER), fleet.project()
    small = [offer for offer in bundle.offerings if offer.pool.fleet == names.RUNNER_POD_FLEET]
    offerings = itertools.cycle(bundle.offerings)
    for number in range(nodes):
        yield node(f"node-{number}", next(offerings) if number < jobs else small[0])
    sets = [s for s in resolve.scale_sets(project, bundle.cluster) if s.max_runners is None]
    templates = {
        s.name: (
            projects.find(bundle, kinds.SCALE_SET.name, s.name)["spec"]["template"]["spec"],
            yaml.safe_load(
                projects.find(bundle, "ConfigMap", s.hook_config_map)["data"][
                    names.JOB_TEMPLATE_FILE
                ]
            )["spec"],
        )
        for s in sets
    }
    for number, name in zip(range(jobs), itertools.cycle(templates)):
        runner, (runner_spec, job_spec) = f"{name}-{number}", templates[name]
        labels = {
            "app.kubernetes.io/component": "runner",
            "actions.github.com/scale-set-name": name,
        }
        yield pod(runner, RUNNERS, runner_spec, f"node-{jobs + number % (nodes - jobs)}", labels)
        yield pod(f"{runner}-workflow", RUNNERS, job_spec, f"node-{number}", {"runner-pod": runner})
    container = {"name": "main", "resources": pods.resources(("10m", "32Mi"))}
    daemon = {"containers": [container], "tolerations": pods.TOLERATE_EVERYTHING}
    for number in range(nodes * PODS_PER_NODE - 2 * jobs):
        yield pod(f"daemon-{number}", "kube-system", daemon, f"node-{number % nodes}", {})


def fill(fleet: Fleet, nodes: int) -> None:
    def create(manifest: Manifest) -> None:
        fleet.client.create(manifest)
        name, namespace = (manifest["metadata"].get(key) for key in ("name", "namespace"))
        if namespace == RUNNERS:
            fleet.client.patch(kinds.POD, name, {"status": RUNNING}, RUNNERS, subresource="status")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, population(fleet, nodes)))


def measured(*command: str | Path) -> tuple[float, str, Path]:
    """Return the seconds, a line on CPU and memory, and the file with the output."""
    descriptor, output = tempfile.mkstemp()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=descriptor)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    os.close(descriptor)
    if status:
        sys.exit(f"{command} failed: {Path(output).read_text()[:3000]}")
    cost = f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss // 1024} MB"
    return seconds, cost, Path(output)


def compare(fleet: Fleet, nodes: int) -> bool:
    kubectl = (programs.find("kubectl"), "--kubeconfig", fleet.sandbox.kubeconfig)
    cache = f"--cache-dir={fleet.root / 'kubectl'}"
    baseline, cost, _ = measured(*kubectl, cache, "get", "pods,nodes", "-A", "-o", "json")
    print(f"kubectl get pods,nodes -A -o json: {baseline:.2f} s ({cost})")
    met = True
    for command, *subject in (["status"], ["doctor"], ["why", RUNNER]):
        osdc = (sys.executable, "-m", "osdc", "-C", fleet.root, "--sandbox")
        seconds, cost, output = measured(*osdc, command, CLUSTER, *subject, "--format", "json")
        if command == "status":
            report = json.loads(output.read_text())
            assert sum(row["running"] for row in report["runners"]) == int(nodes * JOBS_PER_NODE), (
                report
            )
        met = met and seconds <= baseline
        print(
            f"{command}: {seconds:.2f} s ({cost}), {seconds / baseline:.2f} times; "
            f"target at most 1: {'ok' if seconds <= baseline else 'MISSED'}"
        )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=NODES, help="the target is for the default")
    nodes = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as scratch:
        root = projects.copy_project(projects.shared("pytorch-fleet"), Path(scratch, "project"))
        with sandbox_fixtures.sandbox_in(root, "api-server", real_crds=False) as sandbox:
            tempfile.tempdir = scratch
            fleet = Fleet(sandbox, CLUSTER)
            deployed = fleet.osdc(
                "deploy", "--skip-check", "benchmark", env={"OSDC_CONFIRM": "yes"}
            )
            assert deployed.exit_code == 0, deployed.stderr
            fleet.settle()
            fill(fleet, nodes)
            return 0 if compare(fleet, nodes) else 1


if __name__ == "__main__":
    sys.exit(main())
