"""Kubeconfigs, credentials and faults, against a server that answers as told."""

import base64
import json
import shutil
import sys
import threading

import pytest
import yaml

from osdc.clients.kube import credentials, endpoint, kinds, transport
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing, KubeError
from tests.support.http_server import serving


def kubeconfig(folder, server, user=None, **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(transport, "_FIRST_PAUSE_SECONDS", 0)


def accepting(valid):
    def answer(request):
        known = request.headers["Authorization"] == f"Bearer {valid[0]}"
        return (200, {"ok": True}) if known else (401, {"message": "Unauthorized"})

    return answer


def test_a_token_file_is_read_again_after_a_401(tmp_path):
    valid = ["one"]
    (tmp_path / "token").write_text("one\n")
    with (
        serving(accepting(valid)) as url,
        KubeClient.from_kubeconfig(kubeconfig(tmp_path, url, {"tokenFile": "token"})) as client,
    ):
        assert client.get(kinds.NODE, "n")
        valid[0] = "two"
        with pytest.raises(KubeError, match="Unauthorized"):
            client.get(kinds.NODE, "n")
        (tmp_path / "token").write_text("two")
        assert client.get(kinds.NODE, "n")
        valid[0] = "three"
        (tmp_path / "token").unlink()
        with pytest.raises(KubeError, match="cannot read the token file"):
            client.get(kinds.NODE, "n")


def plugin(code):
    return {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", code],
        "env": [{"name": "T", "value": "fresh"}],
    }


def test_an_exec_plugin_supplies_the_token(tmp_path):
    status = {"token": "%s", "expirationTimestamp": "2099-01-01T00:00:00Z"}
    code = f"import os; print({json.dumps({'status': status})!r} % os.environ['T'])"
    with serving(accepting(["fresh"])) as url:
        for user in ({"exec": plugin(code)}, {"token": "fresh"}):
            with KubeClient.from_kubeconfig(kubeconfig(tmp_path, url, user)) as client:
                assert client.get(kinds.NODE, "n") == {"ok": True}


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (plugin("exit('session expired')"), "failed: session expired"),
        (plugin("print(1)"), "printed no token"),
        ({"command": "no-such-plugin"}, "cannot run"),
    ],
)
def test_a_failing_plugin_is_named(tmp_path, broken, message):
    with pytest.raises(KubeError, match=message):
        credentials.from_plugin(broken, tmp_path).get()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: b\nsecret: [hunter2", r"kubeconfig:\d: the kubeconfig is not valid YAML$"),
        ("", "not a complete kubeconfig"),
        ("contexts: []", "no current-context"),
        ("current-context: x", "no context named x"),
    ],
)
def test_a_bad_kubeconfig_is_explained(tmp_path, text, message):
    (tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(KubeError, match=message):
        endpoint.from_kubeconfig(tmp_path / "kubeconfig")


def test_impersonation_is_refused_rather_than_ignored(tmp_path):
    with pytest.raises(KubeError, match="has `as`"):
        endpoint.from_kubeconfig(kubeconfig(tmp_path, "https://127.0.0.1:9", {"as": "reader"}))


def test_passing_faults_are_retried_only_where_that_is_safe(tmp_path):
    statuses = []
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}
    with (
        serving(lambda _: (statuses.pop(0), b"{}")) as url,
        KubeClient.from_kubeconfig(kubeconfig(tmp_path, url)) as client,
    ):
        statuses[:] = [503, 429, 200]
        assert client.apply(node) == {}
        statuses[:] = [429, 503, 200]
        with pytest.raises(KubeError, match="503 for POST"):
            client.create(node)
        statuses[:] = [500, 500, 500, 200]
        with pytest.raises(KubeError, match="500 for GET"):
            client.get(kinds.NODE, "n")
        statuses[:] = [403]
        with pytest.raises(KubeError, match="403 for DELETE"):
            client.delete(kinds.NODE, "n")


def test_a_silent_server_is_an_error_and_not_an_empty_list(tmp_path):
    released = threading.Event()
    with serving(lambda _: (released.wait(30), (200, {}))[1]) as url:
        with (
            KubeClient.from_kubeconfig(kubeconfig(tmp_path, url), timeout=0.1) as client,
            pytest.raises(KubeError, match="no answer in time"),
        ):
            client.list_objects(kinds.NODE)
        released.set()


def test_lists_are_paged_and_logs_are_text(tmp_path):
    def answer(request):
        if request.path.endswith("/log"):
            return 200, f"last {request.query['tailLines']}".encode()
        last = "continue" in request.query
        return 200, {"metadata": {"continue": "" if last else "more"}, "items": [{"last": last}]}

    with serving(answer) as url, KubeClient.from_kubeconfig(kubeconfig(tmp_path, url)) as client:
        assert [pod["last"] for pod in client.list_objects(kinds.POD)] == [False, True]
        assert client.logs("p", "default", lines=5) == "last 5"


def test_a_proxy_carries_all_but_loopback_and_eks(tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")

    def proxy(server):
        return transport._proxy(
            endpoint.from_kubeconfig(
                kubeconfig(tmp_path, server, **{"insecure-skip-tls-verify": True})
            )
        )

    servers = ("https://k8s.invalid", "https://127.0.0.1", "https://a.eks.amazonaws.com")
    assert [proxy(server) for server in servers] == ["http://127.0.0.1:9", None, None]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("0A1B.gr7.us-east-1.eks.amazonaws.com", True),
        ("0A1B.gr7.us-east-1.api.aws:443", True),
        ("0A1B.yl4.cn-north-1.api.amazonwebservices.com.cn", True),
        ("eks.amazonaws.com.example.invalid", False),
    ],
)
def test_eks_is_known_by_its_ipv4_or_ipv6_endpoint(tmp_path, host, expected):
    path = kubeconfig(tmp_path, f"https://{host}", **{"insecure-skip-tls-verify": True})
    assert endpoint.from_kubeconfig(path).is_eks == expected


def test_the_real_server_tells_an_absent_object_from_an_absent_kind(plain_api_server):
    client = plain_api_server.client
    assert client.get(kinds.NODE_POOL, "absent") is None
    assert client.delete(kinds.NODE_POOL, "absent", uid="x") is False
    assert client.kind("v1", "ResourceQuota").plural == "resourcequotas"
    with pytest.raises(KindMissing):
        client.get(kinds.Kind("acme.io/v1", "Widget", "widgets"), "w", "default")
    with pytest.raises(KindMissing):
        client.kind("v1", "Widget")


def test_in_a_pod_the_service_account_is_used(plain_api_server, tmp_path, monkeypatch):
    with pytest.raises(KubeError, match="not running in a pod"):
        endpoint.in_cluster(tmp_path)
    plain_api_server.client.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}}
    )
    config = plain_api_server.account_kubeconfig("a", "default")
    cluster = yaml.safe_load(config.read_text())["clusters"][0]["cluster"]
    shutil.copy(config.with_name("token"), tmp_path)
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster["server"].rpartition(":")[2])
    with (
        KubeClient(endpoint.in_cluster(tmp_path)) as client,
        pytest.raises(KubeError, match="serviceaccount:default:a"),
    ):
        client.list_objects(kinds.SECRET)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert endpoint.in_cluster(tmp_path).server.startswith("https://[::1]:")
