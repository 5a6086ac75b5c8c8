"""Jobs in real containers, on the kubelet that `sandbox up --containers` adds."""

import gzip
import json
import os
import shutil
import signal
from pathlib import Path

import httpx
import pytest

from osdc.clients import programs
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.project import starter
from osdc.sandbox import jobs, lifecycle, marks
from osdc.sandbox.node import images, machine, state
from osdc.sandbox.node.state import Node
from tests.support import excuses, projects
from tests.support.sandbox_fixtures import deploy, need_containers, sandbox_in
from tests.support.waiting import eventually

SMALL = "runner: {name: small, instance_type: m7i.8xlarge, vcpu: 1, memory: 256Mi, disk_size: 1}"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    need_containers()
    root = tmp_path_factory.mktemp("real") / ("a folder " + "x" * 100)
    starter.write_project(root)
    projects.create(root, "runners/small.yaml", SMALL)
    with sandbox_in(root, real_crds=False) as sandbox:
        deploy(sandbox)
        refused = command(sandbox, "jobs", "small", "--run", "true")
        assert "add one with `osdc sandbox up --containers`" in refused.stderr
        assert "a kubelet, containerd and runc" in command(sandbox, "up", "--containers").stderr
        yield sandbox


def command(sandbox, *arguments):
    return projects.osdc("-C", sandbox.root, "sandbox", *arguments)


def run(sandbox, text, *more):
    result = command(sandbox, "jobs", "small", "--run", text, "--format", "json", *more)
    (job,) = json.loads(result.stdout)["jobs"]
    assert result.exit_code == (job["state"] != "succeeded")
    return job


def running(sandbox):
    (job,) = jobs.queue(sandbox.client, ["small"], command="exec sleep 3600")

    def started():
        return [j for j in jobs.read(sandbox.client) if j.name == job.name and j.started_at]

    return eventually(started)[0]


def processes_of(node):
    """Find the node's processes by the pid namespaces whose first process has its root."""
    root = (node.folder / "root").stat()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.path.samestat((process / "root").stat(), root):
                found.append(process)
        except OSError:
            continue
    return found


def assert_gone(node, cgroup, processes):
    eventually(lambda: not node.folder.exists())
    assert len(processes) > 3
    assert not any(process.exists() for process in processes)
    assert not (cgroup and cgroup.exists())
    assert node.name not in Path("/proc/self/mountinfo").read_text()


def test_output_and_exit_code_come_back_and_the_command_stays_text(sandbox):
    job = run(sandbox, """echo '$(TORCH_CI_MAX_MEMORY) $$ é'; echo err >&2; exit 3""")

    assert (job["state"], job["exit_code"]) == ("failed", 3)
    assert job["log"] == "$(TORCH_CI_MAX_MEMORY) $$ é\nerr\n"
    assert job["reason"] == "its command exited with 3"
    assert (job["pool"], job["instance_type"]) == ("m7i-8xlarge", "m7i.8xlarge")


def test_a_job_sees_its_template_and_neither_the_host_nor_a_way_out(sandbox):
    probe = f"""
        echo "memory $TORCH_CI_MAX_MEMORY"; df --output=fstype,target /dev/shm
        for path in '{sandbox.root}' '{__file__}' /run/secrets/kubernetes.io; do
          ! test -e "$path" || echo "sees $path"; done
        awk '$2 == "00000000" {{print "default route"}}' /proc/net/route
        git --version; node --version
    """
    result = command(sandbox, "jobs", "small", "--run", probe)

    assert result.exit_code == 0, result.stdout
    assert f"memory {256 * 2**20}\n" in result.stdout
    assert "tmpfs /dev/shm" in result.stdout
    assert "git version 2" in result.stdout and "\nv24." in result.stdout
    assert "sees" not in result.stdout and "default route" not in result.stdout
    assert "Karpenter's stand-in chose each pool and node" in result.stdout


def test_a_job_over_its_memory_limit_fails_and_says_so(sandbox):
    if not Node.of(sandbox.plane).cgroup:
        excuses.skip(machine.NO_CGROUP, "sandbox/node/*.py", "sandbox/stand_ins/arc/github.py")

    job = run(sandbox, "node -e 'Buffer.alloc(600e6, 1)'")

    assert (job["state"], job["exit_code"]) == ("failed", 137)
    assert job["reason"] == "it ran out of memory; its limit is 256Mi"


def test_a_long_log_keeps_its_end(sandbox):
    log = run(sandbox, "seq 50000")["log"]

    assert log.startswith("(earlier output is left out)\n") and log.endswith("\n50000\n")


def test_a_job_without_a_command_is_still_pretended(sandbox):
    result = command(sandbox, "jobs", "small", "--seconds", 0, "--wait", "--format", "json")

    (job,) = json.loads(result.stdout)["jobs"]
    assert (job["state"], job["exit_code"], job["log"]) == ("succeeded", None, None)


def test_an_image_of_ones_own_comes_from_a_compressed_archive(sandbox, tmp_path):
    missing = command(sandbox, "jobs", "small", "--run", "true", "--image", "acme/tool:1")
    assert "has no image acme/tool:1" in missing.stderr and images.JOB in missing.stderr
    # With no shell in it, its container cannot start.
    only = images.layer(tmp_path / "layer.tar", {"note": "hello"})
    config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [f"sha256:{only.digest}"]}}
    listed = [{"Config": "c.json", "RepoTags": ["acme/tool:1"], "Layers": ["l.tar"]}]
    config["architecture"] = images.architecture()
    files = {"manifest.json": json.dumps(listed), "c.json": json.dumps(config)}
    saved = images.layer(tmp_path / "saved.tar", files | {"l.tar": only.archive}).archive
    (packed := tmp_path / "saved.tar.gz").write_bytes(gzip.compress(saved.read_bytes()))

    assert command(sandbox, "load-image", packed).stdout == "docker.io/acme/tool:1\n"

    job = run(sandbox, "true", "--image", "acme/tool:1")
    assert job["reason"].startswith("its container did not start") and '"sh"' in job["reason"]
    for bad, cause in ((only.archive, "unrecognized image format"), (Path(__file__), "no whole")):
        assert cause in command(sandbox, "load-image", bad).stderr


def test_kubectl_execs_in_a_job_and_only_the_api_server_reaches_the_kubelet(sandbox):
    job = running(sandbox)
    kubectl = ["--kubeconfig", sandbox.kubeconfig, "--cache-dir", sandbox.root]
    exec_ = ["-n", names.RUNNER_NAMESPACE, "exec", job.pod, "--", "hostname"]

    assert programs.run("kubectl", [*kubectl, *exec_], timeout=60).stdout.strip() == job.pod

    url = f"https://127.0.0.1:{Node.of(sandbox.plane).kubelet_port}/pods"
    with httpx.Client(verify=False, trust_env=False) as stranger:
        assert stranger.get(url).status_code == 401
    assert sandbox.client.get(kinds.NODE, "real") is None
    sandbox.client.delete(kinds.CONFIG_MAP, job.name, marks.NAMESPACE)


def test_a_killed_node_leaves_nothing_fails_its_jobs_and_comes_back(sandbox):
    job, node = running(sandbox), Node.of(sandbox.plane)
    left = node.cgroup, processes_of(node)

    os.kill(sandbox.plane.processes.pid(state.PROCESS), signal.SIGKILL)

    assert_gone(node, *left)
    (late,) = jobs.queue(sandbox.client, ["small"], command="true")
    job, late = jobs.wait(sandbox.client, [job, late], patience=60)
    assert (job.state, job.reason) == ("failed", "its job pod was deleted")
    assert late.state == "failed" and "the real node is gone" in late.reason
    assert command(sandbox, "up").exit_code == 0
    assert run(sandbox, "echo again")["log"] == "again\n"


def test_down_leaves_nothing(sandbox):
    running(sandbox)
    node = Node.of(sandbox.plane)
    left = node.cgroup, processes_of(node)

    assert lifecycle.down(sandbox.root)

    assert not node.folder.exists()
    assert_gone(node, *left)


def test_a_deleted_folder_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "load_defaults", lambda _plane: None)
    with sandbox_in(tmp_path, real_crds=False, containers=True) as sandbox:
        node = Node.of(sandbox.plane)
        left = node.cgroup, processes_of(node)

        shutil.rmtree(sandbox.plane.folder)

        assert_gone(node, *left)


def test_what_a_reboot_left_is_swept_and_a_node_in_use_is_not(tmp_path, monkeypatch):
    need_containers()
    monkeypatch.setenv("OSDC_CACHE_DIR", str(tmp_path))
    used, stale = Node.new(), Node.new()
    used.claim()
    (stale.folder / "root").mkdir(parents=True)

    state.sweep()

    assert used.folder.exists() and not stale.folder.exists()
