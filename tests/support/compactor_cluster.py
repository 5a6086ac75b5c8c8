"""Real compactor processes on a real API server, under the rendered ServiceAccount and RBAC."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace

import httpx
from prometheus_client.parser import text_string_to_metric_families

from osdc.agents.compactor import scope
from osdc.clients import paths
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import dig
from osdc.modules import objects
from tests.support import projects
from tests.support.compactor_plans import EAGER
from tests.support.waiting import eventually

QUICK = replace(
    EAGER, interval_seconds=0.2, min_node_age_seconds=0, metrics_host="127.0.0.1", metrics_port=0
)
POOL = "pool"
OUR_TAINT = {"key": names.COMPACTOR_TAINT, "value": "true", "effect": "NoSchedule"}


def rendered():
    bundle = projects.render(projects.SMALL)
    return bundle.select([scope.NAME])[0].objects


def node_pool(name, labels):
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}
    template = {"spec": {"requirements": [], "nodeClassRef": node_class}}
    return objects.manifest(
        "karpenter.sh/v1", "NodePool", name, labels=labels, spec={"template": template}
    )


def pod_manifest(name, cpu, node="", namespace="default", metadata=None, **spec):
    requests = {"cpu": str(cpu), "memory": "1Gi"}
    container = {"name": "job", "image": "job", "resources": {"requests": requests}}
    body = {"containers": [container], **objects.present({"nodeName": node}), **spec}
    manifest = objects.manifest("v1", "Pod", name, namespace, spec=body)
    manifest["metadata"].update(metadata or {})
    return manifest


class Process:
    def __init__(self, arguments, log_path, settings):
        self._log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "osdc", *map(str, arguments)],
                env={**os.environ, **replace(QUICK, **settings).to_environment()},
                stderr=log,
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def get(self, path):
        def port():
            assert self.process.poll() is None, self.log
            return re.search(r"metrics on port (\d+)", self.log)

        url = f"http://127.0.0.1:{eventually(port)[1]}{path}"
        return httpx.get(url, trust_env=False, verify=False, timeout=30)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        chosen = (s for s in self.samples() if s.name == name)
        return sum(s.value for s in chosen if labels.items() <= s.labels.items())

    def cycles(self, status="success"):
        return self.metric("node_compactor_reconcile_cycles_total", status=status)

    def await_cycles(self, count=3, status="success"):
        target = self.cycles(status) + count
        eventually(lambda: self.cycles(status) >= target, what=f"{count} cycles: {status}")

    def await_ready(self):
        eventually(lambda: self.get(scope.READINESS_PATH).is_success, what="ready")
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(scope.GRACE_SECONDS)


class Cluster:
    """Nodes have 10 cores. No scheduler runs, so a pod without a node stays pending."""

    def __init__(self, sandbox, folder):
        self.sandbox = sandbox
        self.client = sandbox.client
        self._folder = folder
        self._processes = []
        for manifest in (*rendered(), node_pool(POOL, {names.COMPACTED: "true"})):
            self.client.apply(manifest)
        self.kubeconfig = sandbox.account_kubeconfig(scope.NAME, scope.NAMESPACE)

    def start(self, arguments=None, **settings):
        arguments = arguments or ["--kubeconfig", self.kubeconfig, "compactor", "run"]
        log = self._folder / f"compactor-{len(self._processes)}.log"
        self._processes.append(Process(arguments, log, settings))
        return self._processes[-1]

    def add_node(self, name, *, taints=(), labels=None, annotations=None):
        allocatable = {"cpu": "10", "memory": "100Gi", "pods": "110"}
        node = objects.manifest(
            "v1",
            "Node",
            name,
            labels={names.NODE_POOL: POOL, names.FLEET: "a", **(labels or {})},
            annotations=annotations,
            spec={"taints": list(taints)},
            status={"allocatable": allocatable, "capacity": allocatable},
        )
        return self.client.create(node)

    def add_nodes(self, count, **fields):
        for index in range(count):
            self.add_node(f"n{index}", **fields)

    def add_pod(self, *arguments, **fields):
        return self.client.create(pod_manifest(*arguments, **fields))

    def delete_pod(self, name):
        self.client.delete(kinds.POD, name, "default", grace_seconds=0)

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.client.list_objects(kinds.NODE)}

    def closed(self):
        nodes = self.nodes().items()
        return {
            name for name, node in nodes if OUR_TAINT in dig(node, "spec", "taints", default=())
        }

    def await_closed(self, count):
        eventually(lambda: len(self.closed()) == count, what=f"{count} closed nodes")

    def versions(self):
        return {name: node["metadata"]["resourceVersion"] for name, node in self.nodes().items()}

    def shared_data(self):
        name = scope.state_name(dry_run=False)
        return dig(self.client.get(kinds.CONFIG_MAP, name, scope.NAMESPACE), "data", default={})

    def await_ready_replicas(self, count):
        eventually(lambda: sum(key.startswith("ready.") for key in self.shared_data()) == count)

    def issue_token(self, secret_name):
        """Write a token that deleting the Secret revokes, as the kubelet would: in one step."""
        self.client.apply(objects.manifest("v1", "Secret", secret_name, scope.NAMESPACE))
        bound = {"apiVersion": "v1", "kind": "Secret", "name": secret_name}
        answer = self.client.transport.request(
            "POST",
            kinds.SERVICE_ACCOUNT.path(scope.NAMESPACE, scope.NAME, "token"),
            body={"spec": {"boundObjectRef": bound}},
        )
        token = json.loads(answer)["status"]["token"]
        paths.write_atomically(self.kubeconfig.with_name("token"), token)
        return token

    def revoke_token(self, secret_name):
        assert self.client.delete(kinds.SECRET, secret_name, scope.NAMESPACE)

    def clear(self):
        for started in self._processes:
            started.process.kill()
            started.process.wait()
            print(started.log)
        for kind, namespace in (
            (kinds.POD, "default"),
            (kinds.EVENT, "default"),
            (kinds.NODE, ""),
            (kinds.LEASE, scope.NAMESPACE),
        ):
            options = {"gracePeriodSeconds": 0}
            self.client.transport.request("DELETE", kind.path(namespace), body=options)
        for mode in (False, True):
            self.client.delete(kinds.CONFIG_MAP, scope.state_name(dry_run=mode), scope.NAMESPACE)
