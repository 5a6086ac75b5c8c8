"""`sandbox up`, `kubeconfig` and `down`, on the real programs."""

import json
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from osdc.clients import programs
from osdc.clients.kube import endpoint, kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model.errors import OsdcError
from osdc.modules import objects
from osdc.sandbox import control_plane, crds
from osdc.sandbox.control_plane import ControlPlane
from tests.support import projects
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.waiting import eventually

NOTE = objects.config_map("note", "default", {"a": "b"})


def command(root, *arguments):
    return projects.osdc("-C", root, "sandbox", *arguments)


def alive(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return status.stdout.strip()[:1] not in {b"", b"Z"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    # Too long for the path of a socket, and with a space.
    root = tmp_path_factory.mktemp("up") / ("a folder " + "x" * 100)
    root.mkdir()
    # This sandbox is made to outlive us, so something else must end it if we are killed.
    down = ["sh", "-c", 'cat; exec "$0" -m osdc -C "$1" sandbox down', sys.executable, root]
    with subprocess.Popen(down, stdin=subprocess.PIPE, start_new_session=True):
        started = command(root, "up", "--bare")
        assert "The sandbox is up." in started.stderr, started.stderr
        yield ControlPlane(root)


def test_kubectl_reaches_the_sandbox_through_the_printed_path(plane):
    path = command(plane.root, "kubeconfig").stdout.strip()
    arguments = ["--kubeconfig", path, "--cache-dir", plane.root, "get", "crds", "-o", "name"]
    listed = programs.run("kubectl", arguments, timeout=60).stdout.split()
    assert len(listed) == len(crds.CUSTOM_KINDS) > 10


def test_only_the_owners_credentials_get_in(plane):
    where = endpoint.from_kubeconfig(plane.kubeconfig)
    with httpx.Client(verify=False, trust_env=False, timeout=60) as stranger:
        assert stranger.get(f"{where.server}/version").status_code == 401
    assert stat.S_IMODE(plane.folder.stat().st_mode) == 0o700
    assert stat.S_IMODE(plane.kubeconfig.stat().st_mode) == 0o600
    assert (plane.folder / "etcd-clients:0").is_socket()
    with plane.connect() as admin:
        account = plane.account_kubeconfig(admin, "default", "default")
    with KubeClient.from_kubeconfig(account) as client, pytest.raises(KubeError, match="forbidden"):
        client.list_objects(kinds.SECRET)


def test_a_second_up_keeps_the_programs_and_adds_crds_and_stand_ins(plane, tmp_path):
    before = plane.processes.running()
    assert "stand-ins are not running" in command(plane.root, "jobs", "any").stderr
    strict = crds.schemaless(kinds.NODE_POOL)
    spec = {"type": "object", "properties": {"weight": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"spec": spec}}
    strict["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    (tmp_path / "pools.json").write_text(json.dumps(strict))

    assert "was up already" in command(plane.root, "up", "--crds", tmp_path).stderr

    assert before.items() < plane.processes.running().items()
    misspelt = objects.manifest(*kinds.NODE_POOL[:2], "a", spec={"wieght": 1})

    def refused():
        with plane.connect() as client:
            try:
                client.apply(misspelt, dry_run=True)
            except KubeError as error:
                return "wieght" in str(error)
        return False

    eventually(refused)
    command(plane.root, "up", "--bare")
    assert plane.processes.running() == before


def test_a_crd_that_the_server_refuses_is_named_and_the_sandbox_stays(plane, tmp_path):
    (tmp_path / "a.yaml").write_text(
        f"apiVersion: {kinds.CRD.api_version}\nkind: {kinds.CRD.name}\nmetadata: {{name: a.b.c}}"
    )
    assert "cannot install the CRD a.b.c" in command(plane.root, "up", "--crds", tmp_path).stderr
    assert plane.answers()


def test_up_recovers_from_a_crash_with_its_objects_even_if_the_port_is_taken(plane):
    with plane.connect() as client:
        client.apply(NOTE)
        port = int(client.server.rpartition(":")[2])
    old = plane.processes.running()
    plane.processes.stop([control_plane.ETCD, control_plane.API_SERVER])
    assert "has stopped" in command(plane.root, "kubeconfig").stderr

    with socket.create_server(("127.0.0.1", port)):
        assert "with the objects that it had" in command(plane.root, "up", "--bare").stderr

    with plane.connect() as client:
        assert client.get(kinds.CONFIG_MAP, "note", "default")
    assert not any(alive(old[program]) for program in control_plane.PROGRAMS)


def test_two_sandboxes_in_two_folders_do_not_meet(plane, tmp_path):
    with sandbox_in(tmp_path, "api-server", real_crds=False) as other:
        other.client.apply(objects.namespace("only-there"))
        other.restart_api_server()
        assert other.client.get(kinds.NAMESPACE, "only-there")
    with plane.connect() as client:
        assert not client.get(kinds.NAMESPACE, "only-there")


def test_a_copy_of_the_folder_neither_reaches_nor_ends_the_original(plane, tmp_path):
    left_out = shutil.ignore_patterns("etcd*")
    shutil.copytree(plane.folder.parent, tmp_path / ".osdc", ignore=left_out)

    assert "has stopped" in command(tmp_path, "kubeconfig").stderr
    command(tmp_path, "down")

    assert plane.answers()


def test_up_starts_afresh_if_the_stored_objects_are_damaged(plane):
    plane.processes.stop(plane.processes.running())
    (plane.folder / "etcd" / "member" / "snap" / "db").write_bytes(b"rubbish" * 9999)

    started = command(plane.root, "up")

    assert "damaged" in started.stderr
    assert plane.answers()


def test_down_leaves_no_process_and_no_file(plane):
    command(plane.root, "up")
    pids = plane.processes.running().values()
    assert len(pids) == 6

    assert "The sandbox is down" in command(plane.root, "down").stderr

    assert not any(map(alive, pids))
    assert not plane.folder.exists()
    assert "No sandbox was up" in command(plane.root, "down").stderr
    assert "osdc sandbox up" in command(plane.root, "kubeconfig").stderr


def test_down_in_a_folder_that_never_had_a_sandbox_writes_nothing(tmp_path):
    assert command(tmp_path, "down").exit_code == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "words"), [("a: [", "crd.yaml is not valid YAML"), ("kind: Pod", "no file in")]
)
def test_a_folder_without_usable_crds_starts_nothing(tmp_path, text, words):
    (tmp_path / "crd.yaml").write_text(text)
    assert words in command(tmp_path, "up", "--crds", tmp_path).stderr
    assert not (tmp_path / ".osdc").exists()


def test_a_program_that_ends_while_starting_is_quoted_and_nothing_is_left(tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    broken.write_text("#!/bin/sh\necho 'bind: address already in use'; exit 1\n")
    broken.chmod(0o755)
    find = programs.find
    monkeypatch.setattr(programs, "find", lambda p: broken if p == "kube-apiserver" else find(p))

    failed = command(tmp_path, "up")

    assert "kube-apiserver ended while starting" in failed.stderr
    assert failed.stderr.count("address already in use") == 3
    assert ControlPlane(tmp_path).processes.running() == {}
    assert "no sandbox is up" in command(tmp_path, "kubeconfig").stderr


def test_a_wait_has_a_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(control_plane, "_START_SECONDS", 0)
    with pytest.raises(OsdcError, match="waited 0 s for rain"):
        ControlPlane(tmp_path).wait("rain", lambda: False)


def test_a_temporary_sandbox_ends_when_its_owner_is_killed(tmp_path):
    script = (
        "import sys, pathlib; from osdc.sandbox import lifecycle\n"
        "with lifecycle.temporary(pathlib.Path(sys.argv[1])): sys.stdin.read()"
    )
    processes = ControlPlane(Path(tmp_path)).processes
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE) as owner:
        eventually(lambda: processes.pid(control_plane.API_SERVER))
        owner.kill()
    eventually(lambda: not processes.running())
