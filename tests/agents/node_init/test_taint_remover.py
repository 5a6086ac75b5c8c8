import base64
import json
import os
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from osdc.agents.node_init import taint_remover
from osdc.clients.kube import kinds
from osdc.modules import objects
from osdc.sandbox import pki
from tests.support.projects import find
from tests.support.rendered_agents import grant_access, render_everything
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.scripted_server import HANG_UP, scripted_server
from tests.support.system_programs import finished

KEY = "node-init.osdc.io/registry-mirror"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return render_everything(tmp_path_factory.mktemp("everything"))


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, bundle):
    with sandbox_in(tmp_path_factory.mktemp("sandbox"), "api-server", real_crds=False) as started:
        grant_access(started, bundle, "node-init")
        yield started


def pod_environment(sandbox, account, node):
    kubeconfig = sandbox.account_kubeconfig(account, "kube-system")
    cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
    (kubeconfig.parent / "ca.crt").write_bytes(
        base64.b64decode(cluster["certificate-authority-data"])
    )
    return {
        "SERVICE_ACCOUNT_DIR": str(kubeconfig.parent),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": cluster["server"].rpartition(":")[2],
        "NODE_NAME": node,
    }


def taint(key, effect="NoSchedule"):
    return {"key": key, "value": "true", "effect": effect}


def create_node(sandbox, name, taints):
    sandbox.client.create(objects.manifest("v1", "Node", name, spec={"taints": taints}))


def taints_of(sandbox, name):
    return sandbox.client.get(kinds.NODE, name)["spec"].get("taints", [])


def set_environment(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_each_daemon_clears_its_own_taint_with_its_own_files_and_rights(sandbox, bundle, tmp_path):
    (module,) = bundle.select(["node-init"])
    daemons = [o for o in module.objects if o["kind"] == "DaemonSet"]
    keys = [
        d["spec"]["template"]["metadata"]["annotations"]["osdc.io/clears-taint"] for d in daemons
    ]
    create_node(sandbox, "new", [taint("node-fleet"), *map(taint, keys)])
    assert len(daemons) == 4
    for done, daemon in enumerate(daemons, 1):
        pod = daemon["spec"]["template"]["spec"]
        files = find(bundle, "ConfigMap", pod["volumes"][0]["configMap"]["name"])["data"]
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        env = pod_environment(sandbox, pod["serviceAccountName"], "new")
        # -S leaves only the standard library.
        command = [sys.executable, "-S", *pod["initContainers"][-1]["command"][1:]]
        assert finished(command, env=env, cwd=tmp_path).returncode == 0
        assert [t["key"] for t in taints_of(sandbox, "new")] == ["node-fleet", *keys[done:]]


def test_twenty_racing_removers_lose_nobody_elses_taint(sandbox, monkeypatch):
    ours = [f"node-init.osdc.io/step-{n}" for n in range(20)]
    others = [taint(f"other-{n}") for n in range(20)]
    create_node(
        sandbox, "raced", [t for pair in zip(map(taint, ours), others, strict=True) for t in pair]
    )
    set_environment(monkeypatch, pod_environment(sandbox, "registry-mirror-config", "raced"))
    # Each process waits for its input to close, so that all of them start together.
    script = "import runpy, ssl, sys; print(flush=True); sys.stdin.read(); sys.argv.pop(0); "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    removers = [
        subprocess.Popen([sys.executable, "-S", "-c", script, taint_remover.__file__, key], **pipes)
        for key in ours
    ]
    for remover in removers:
        remover.stdout.readline()
    added = [taint(f"added-{n}") for n in range(20)]
    with ThreadPoolExecutor(20) as pool:
        endings = [pool.submit(remover.communicate, timeout=120) for remover in removers]
        for new in added:
            change = [{"op": "add", "path": "/spec/taints/0", "value": new}]
            sandbox.client.patch(kinds.NODE, "raced", change)
    assert [remover.returncode for remover in removers] == [0] * 20
    assert taints_of(sandbox, "raced") == [*reversed(added), *others]
    assert any(b"422" in ending.result()[1] for ending in endings), "they never collided"


def test_a_key_goes_with_all_its_effects_and_a_second_run_writes_nothing(sandbox, monkeypatch):
    create_node(sandbox, "twice", [taint(KEY), taint(KEY, "NoExecute")])
    set_environment(monkeypatch, pod_environment(sandbox, "registry-mirror-config", "twice"))
    assert taint_remover.main([KEY]) == 0
    after = sandbox.client.get(kinds.NODE, "twice")
    assert taint_remover.main([KEY]) == 0
    assert "taints" not in after["spec"]
    assert sandbox.client.get(kinds.NODE, "twice") == after


POOL = {"karpenter.sh/nodepool": "a"}
UNREGISTERED = taint("karpenter.sh/unregistered", "NoExecute")


@pytest.mark.parametrize(
    ("name", "labels", "taints"),
    [
        ("joined", POOL, [taint(KEY), UNREGISTERED]),
        ("unlabelled", {}, [UNREGISTERED]),
        ("untainted", POOL, []),
    ],
)
def test_it_waits_for_karpenter_to_register_the_node(sandbox, monkeypatch, name, labels, taints):
    node = objects.manifest("v1", "Node", name, labels=labels, spec={"taints": taints})
    sandbox.client.create(node)
    set_environment(monkeypatch, pod_environment(sandbox, "registry-mirror-config", name))
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        assert taints_of(sandbox, name) == taints
        if len(pauses) == 10:
            registered = {"labels": {**POOL, "karpenter.sh/registered": "true"}}
            change = {"metadata": registered, "spec": {"taints": [taint(KEY)]}}
            sandbox.client.patch(kinds.NODE, name, change)

    taint_remover.remove_taint(name, KEY, sleep)
    assert (len(pauses), pauses[0], pauses[-1]) == (10, 0.5, 5)
    assert taints_of(sandbox, name) == []


def test_an_account_without_the_role_fails_and_says_why(sandbox, monkeypatch, capsys):
    sandbox.client.apply(objects.service_account("nobody", "kube-system"))
    create_node(sandbox, "guarded", [taint(KEY)])
    set_environment(monkeypatch, pod_environment(sandbox, "nobody", "guarded"))
    assert taint_remover.main([KEY]) == 1
    assert "forbidden" in capsys.readouterr().err
    assert taints_of(sandbox, "guarded") == [taint(KEY)]


def test_it_outlasts_outages_throttling_and_a_rotated_token(tmp_path, monkeypatch):
    pki.create(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    tainted = (200, json.dumps({"metadata": {}, "spec": {"taints": [taint(KEY)]}}).encode())
    clean = (200, b'{"metadata": {}, "spec": {}}')
    script = [HANG_UP, 503, tainted, 429, (200, b"{"), 401, tainted, 409, tainted, clean]
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        (tmp_path / "token").write_text(f"token-{len(pauses)}\n")

    (tmp_path / "token").write_text("token-0")
    with scripted_server(*script, tls=tls) as server:
        monkeypatch.setenv("SERVICE_ACCOUNT_DIR", str(tmp_path))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        taint_remover.remove_taint("node", KEY, sleep)
    assert pauses[:4] == [5, 10, 30, 30]
    assert [0 < pause < 1 for pause in pauses[4:]] == [True, True]
    assert server.requests[-1].headers["Authorization"] == "Bearer token-6"


@pytest.mark.parametrize("arguments", [[], [KEY], [KEY, "more"]])
def test_outside_a_pod_it_prints_its_usage(arguments, capsys):
    assert "KUBERNETES_SERVICE_HOST" not in os.environ
    assert taint_remover.main(arguments) == 2
    assert "usage" in capsys.readouterr().err
