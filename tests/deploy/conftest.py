import pytest

from osdc.clients.kube import kinds, transport
from tests.support.projects import osdc


@pytest.fixture
def writes(monkeypatch):
    """Every request of this process that can change the cluster, as `METHOD path`."""
    sent = []
    stream = transport.Transport.stream

    def recording(self, method, path, params=None, *rest, **named):
        if method != "GET" and "dryRun" not in (params or {}):
            sent.append(f"{method} {path}")
        return stream(self, method, path, params, *rest, **named)

    monkeypatch.setattr(transport.Transport, "stream", recording)
    return sent


@pytest.fixture
def cluster(api_server):
    """The API server, with no runners, pools or records."""
    client = api_server.client
    for kind, namespace in (
        (kinds.SCALE_SET, "arc-runners"),
        (kinds.NODE_POOL, ""),
        (kinds.NODE_CLASS, ""),
        (kinds.NODE, ""),
        (kinds.DEPLOYMENT, "arc-systems"),
        (kinds.CONFIG_MAP, "osdc-system"),
        (kinds.LEASE, "osdc-system"),
    ):
        client.transport.request("DELETE", kind.path(namespace))
    return api_server


@pytest.fixture
def run(cluster, small_project):
    """Run osdc on the small project and that cluster, and expect an exit code."""

    def command(*arguments, code=0, confirm="yes", **env):
        result = osdc(
            "-C",
            small_project,
            "--kubeconfig",
            cluster.kubeconfig,
            *arguments,
            env={"OSDC_CONFIRM": confirm, **env},
        )
        assert result.exit_code == code, result.output
        return result

    return command
