"""The caches on a real API server, each sidecar with only its rendered rights."""

import base64
import pkgutil
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import ObjectKey
from osdc.modules import facts, objects
from tests.support import hosts
from tests.support.everything import everything_bundle
from tests.support.local_pods import LocalPod
from tests.support.projects import find
from tests.support.waiting import eventually

MODULES = ["buildkit", "keda", "hf-cache", "git-cache", "pypi-cache", "cache-enforcer"]
SOMEONE_ELSES = {"key": "node-fleet", "value": "m7i", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def bundle(plain_api_server, tmp_path_factory):
    """Every object of the caches and BuildKit, applied under strict validation."""
    rendered = everything_bundle(tmp_path_factory.mktemp("gate"), facts.SANDBOX)
    for module in rendered.select(MODULES):
        for manifest in module.objects:
            plain_api_server.client.apply(manifest)
    return rendered


class Gate(ExitStack):
    def __init__(self, sandbox, bundle, daemon_set, folder):
        super().__init__()
        self._client, self._node = sandbox.client, folder.name.replace("_", "-").strip("-")
        manifest = find(bundle, "DaemonSet", daemon_set)
        self.taint = manifest["spec"]["template"]["metadata"]["annotations"][names.CLEARS_TAINT]
        taints = [{"key": self.taint, "effect": "NoSchedule"}, SOMEONE_ELSES]
        self._client.create(objects.manifest("v1", "Node", self._node, spec={"taints": taints}))
        self.pod = LocalPod(bundle, "DaemonSet", daemon_set, folder)
        account = (self.pod.spec["serviceAccountName"], ObjectKey.of(manifest).namespace)
        kubeconfig = sandbox.account_kubeconfig(*account)
        cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"])
        kubeconfig.with_name("ca.crt").write_bytes(authority)
        self._log = folder / "log"
        self._env = {
            "PATH": hosts.PATH,
            "NODE_NAME": self._node,
            "SERVICE_ACCOUNT_DIR": str(kubeconfig.parent),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(urlsplit(cluster["server"]).port),
        }

    def start(self, **more):
        arguments, env, cwd = self.pod.prepare("clear-taint")
        process = hosts.Process(["env", "-C", cwd, *arguments], self._log, env | self._env | more)
        self.callback(process.kill)
        return process

    def is_tainted(self):
        taints = self._client.get(kinds.NODE, self._node)["spec"]["taints"]
        assert SOMEONE_ELSES in taints
        return self.taint in {taint["key"] for taint in taints}


@pytest.mark.parametrize(
    "daemon_set", ["hf-cache-mount-gpu8", "git-cache-warmer", "cache-enforcer"]
)
def test_the_taint_stays_until_the_cache_is_ready(plain_api_server, bundle, tmp_path, daemon_set):
    with Gate(plain_api_server, bundle, daemon_set, tmp_path) as gate:
        sidecar = gate.start()
        time.sleep(0.5)
        assert gate.is_tainted()
        (gate.pod.volume("signal") / "ready").touch()
        eventually(lambda: not gate.is_tainted() or not sidecar.running)
        assert sidecar.running, sidecar.output
        assert "warning" not in sidecar.output
        sidecar.stop()
        assert sidecar.popen.returncode == 0


def test_a_cache_that_stays_down_frees_the_node_at_the_deadline(plain_api_server, bundle, tmp_path):
    with Gate(plain_api_server, bundle, "git-cache-warmer", tmp_path) as gate:
        sidecar = gate.start(READY_TIMEOUT_SECONDS="1")
        eventually(lambda: not gate.is_tainted())
        assert "jobs start without this cache" in sidecar.output


def test_pypi_cache_restarts_only_when_a_deploy_asks_to_clear_it(
    plain_api_server, bundle, monkeypatch
):
    (module,) = bundle.select(["pypi-cache"])
    step = pkgutil.resolve_name(module.actions[-1].function)
    context = SimpleNamespace(cluster=bundle.cluster, client=plain_api_server.client)
    context.offer = terminal.offer

    def restarts():
        servers = plain_api_server.client.list_objects(kinds.DEPLOYMENT, labels="app=pypi-cache")
        return [server["metadata"]["generation"] - 1 for server in servers]

    monkeypatch.delenv("PYPI_CACHE_CLEAR", raising=False)
    step(context)
    assert restarts() == [0, 0, 0, 0]
    monkeypatch.setenv("PYPI_CACHE_CLEAR", "yes")
    step(context)
    assert restarts() == [1, 1, 1, 1]
