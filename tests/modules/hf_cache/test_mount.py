"""Real rclone runs the rendered mount script over FUSE, against a mock S3."""

import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import hosts
from tests.support.everything import everything_bundle
from tests.support.local_pods import LocalPod
from tests.support.waiting import eventually

BUCKET = "/osdc-hf-model-cache-east"
LISTING = """<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>model.bin</Key>
<LastModified>2026-01-01T00:00:00.000Z</LastModified><Size>7</Size></Contents></ListBucketResult>"""


class Node:
    def __init__(self, host):
        self.host = host
        self.pod = LocalPod(
            everything_bundle(host.folder), "DaemonSet", "hf-cache-mount", host.folder
        )
        self.mount_point = self.pod.volume("host-mnt") / "hf_cache"
        self.ready = self.pod.volume("signal") / "ready"
        self.denied = False
        self.refusals = 0
        host.serve(9000, self._s3)

    def _s3(self, request):
        if self.denied:
            self.refusals += 1
            return 403, "<Error><Code>AccessDenied</Code></Error>"
        answers = {BUCKET: LISTING, f"{BUCKET}/model.bin": "weights"}
        return 200, answers[urlsplit(request.path).path]

    def start(self, **env):
        mock = {
            "RCLONE_S3_ENDPOINT": "http://127.0.0.1:9000",
            "RCLONE_S3_PROVIDER": "Other",
            "RCLONE_S3_USE_DUAL_STACK": "false",
            "RCLONE_S3_NO_HEAD_OBJECT": "true",
            "RCLONE_NO_MODTIME": "true",
        }
        return self.pod.start(self.host, "rclone", env=mock | env)

    def read_model(self):
        return self.host.run("cat", self.mount_point / "model.bin", check=False).stdout

    def is_mounted(self):
        return str(self.mount_point) in self.host.shell("cat /proc/self/mounts")


@pytest.fixture
def node(tmp_path):
    hosts.require("rclone", "fusermount3")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this user cannot open /dev/fuse")
    with hosts.Host(tmp_path) as host:
        yield Node(host)


def test_the_bucket_is_readable_once_ready_and_a_restart_recovers_a_dead_mount(node):
    killed = node.start()
    eventually(node.ready.exists)
    assert node.read_model() == "weights"
    assert "Read-only" in node.host.run("touch", node.mount_point / "new", check=False).stderr

    killed.kill()
    eventually(lambda: not node.read_model())
    assert node.is_mounted()
    restarted = node.start(CACHE_MAX_SIZE="1Gi")
    eventually(lambda: node.read_model() == "weights")
    restarted.stop()
    assert (restarted.popen.returncode, node.is_mounted()) == (0, False)


def test_an_rclone_that_is_killed_leaves_no_dead_mount(node):
    container = node.start()
    eventually(node.ready.exists)
    shell = container.popen.pid
    (rclone,) = Path(f"/proc/{shell}/task/{shell}/children").read_text().split()
    os.kill(int(rclone), signal.SIGKILL)
    assert (container.wait(), node.is_mounted(), node.ready.exists()) == (1, False, False)


def test_an_rclone_that_dies_before_mounting_never_reports_ready(node):
    assert node.start(RCLONE_VFS_CACHE_MODE="no-such-mode").wait() == 1
    assert not node.ready.exists()


def test_a_mount_that_cannot_list_its_bucket_is_not_ready(node):
    node.denied = True
    node.start()
    eventually(lambda: node.refusals >= 2)
    assert not node.ready.exists()
    node.denied = False
    eventually(node.ready.exists)


def test_preparation_caps_socket_buffers_and_a_failure_does_not_strand_the_node(node):
    # A mock, because the real one would enter this machine's own mount namespace.
    refusing = node.host.folder / "nsenter"
    refusing.write_text("#!/bin/sh\nexit 1\n")
    refusing.chmod(0o755)
    arguments, env, _ = node.pod.prepare("prepare-node")
    done = node.host.run("env", f"PATH={node.host.folder}:{hosts.PATH}", *arguments, env=env)
    assert "cannot make /mnt shared" in done.stderr
    assert node.host.shell("cat /proc/sys/net/ipv4/tcp_rmem").split()[-1] == "524288"
