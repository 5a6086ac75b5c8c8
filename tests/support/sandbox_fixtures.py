"""Real control planes. Each ends with its test module, or with pytest however that dies."""

from contextlib import contextmanager

import pytest

from osdc.clients.kube import kinds
from osdc.modules import objects
from osdc.sandbox import lifecycle
from osdc.sandbox.control_plane import API_SERVER
from osdc.sandbox.node import machine
from tests.support import projects
from tests.support.waiting import eventually

REAL_CRDS = projects.SHARED / "crds"
"""Used where the folder exists. A test that cannot do without asks `projects.shared` for it."""

_NEED_CONTAINERS = (
    *("sandbox/node/*.py", "sandbox/workflows/*.py", "sandbox/lifecycle.py"),
    *("sandbox/stand_ins/kubelet.py", "sandbox/stand_ins/arc/*.py", "clients/debian.py"),
    *("cli/commands/sandbox.py", "cli/demo.py"),
)


class Sandbox:
    """`osdc -C <root> --sandbox ...` and `osdc --kubeconfig <kubeconfig> ...` reach it."""

    def __init__(self, plane, client, with_controllers):
        self.plane = plane
        self.root = plane.root
        self.kubeconfig = plane.kubeconfig
        self.client = client
        self._with_controllers = with_controllers

    def account_kubeconfig(self, name, namespace):
        """Return a kubeconfig for an existing ServiceAccount. Its `tokenFile` is `./token`."""
        return self.plane.account_kubeconfig(self.client, name, namespace)

    def namespace(self, name):
        """Create a namespace and wait until pods can be created in it."""
        self.client.apply(objects.namespace(name))
        if self._with_controllers:
            eventually(lambda: self.client.get(kinds.SERVICE_ACCOUNT, "default", name))

    def leave_out(self, *stand_ins):
        """Make room for real programs. Takes the stand-ins' class names, such as `Arc`."""
        lifecycle.start_stand_ins(self.plane, *stand_ins)

    @property
    def api_server_pid(self):
        return self.plane.processes.pid(API_SERVER)

    def stop_api_server(self):
        self.plane.processes.stop([API_SERVER])

    def start_api_server(self):
        """Start it on the same port and objects, and wait until it is ready."""
        self.plane.start_api_server(with_controllers=self._with_controllers)

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()


def need_containers():
    try:
        machine.require()
    except machine.NoContainers as error:
        projects.missing(str(error), *_NEED_CONTAINERS)


@contextmanager
def sandbox_in(root, parts="all", *, real_crds=True, containers=False):
    """Run a sandbox in a project folder. `parts` is `all`, `bare` or `api-server`."""
    crds = REAL_CRDS if real_crds and REAL_CRDS.exists() else None
    if containers:
        need_containers()
    with (
        lifecycle.temporary(root, parts, crds, containers=containers) as plane,
        plane.connect() as client,
    ):
        yield Sandbox(plane, client, parts != "api-server")


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    """Only etcd and the API server, with the real CRDs. Pods need no ServiceAccount."""
    with sandbox_in(tmp_path_factory.mktemp("sandbox"), "api-server") as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def plain_api_server(tmp_path_factory):
    """The same with schemaless CRDs, which starts in half the time."""
    with sandbox_in(tmp_path_factory.mktemp("sandbox"), "api-server", real_crds=False) as sandbox:
        yield sandbox


def deploy(sandbox, cluster="ci"):
    """Deploy the project in the sandbox's folder, as a user would."""
    arguments = ("-C", sandbox.root, "--sandbox", "deploy", cluster)
    result = projects.osdc(*arguments, env={"OSDC_CONFIRM": "yes"})
    assert result.exit_code == 0, result.stderr
    return result
