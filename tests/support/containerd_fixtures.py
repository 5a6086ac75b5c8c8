"""A real containerd with its own folders and socket. It holds images and runs nothing."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.system_programs import finished, running, system_program
from tests.support.waiting import eventually

_CONFIG = """\
version = 2
root = "{folder}/root"
state = "{folder}/state"
# It would load a kernel module.
disabled_plugins = ["io.containerd.snapshotter.v1.aufs"]
grpc = {{ address = "{folder}/socket", uid = {uid}, gid = {gid} }}
ttrpc = {{ uid = {uid}, gid = {gid} }}
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
containerd.snapshotter = "native"
cni = {{ bin_dir = "{folder}/cni", conf_dir = "{folder}/cni" }}
"""


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


class Containerd:
    def __init__(self, folder):
        self.folder = folder
        self.socket = folder / "socket"

    def ctr(self, *arguments):
        return finished([system_program("ctr"), "-a", self.socket, "-n", "k8s.io", *arguments])

    def add_image(self, name, size, user=""):
        layer = _tar({"content": name.encode().ljust(size)})
        digest = f"sha256:{hashlib.sha256(layer).hexdigest()}"
        config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [digest]}}
        config["config"] = {"User": user}
        config["architecture"] = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
        index = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        documents = {"config.json": config, "manifest.json": index}
        files = {file: json.dumps(document).encode() for file, document in documents.items()}
        (self.folder / "image.tar").write_bytes(_tar({"layer.tar": layer, **files}))
        result = self.ctr("images", "import", "--no-unpack", self.folder / "image.tar")
        assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def containerd():
    # pytest's own folders are too deep for a socket's name.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = folder / "config.toml"
        config.write_text(_CONFIG.format(folder=folder, uid=os.getuid(), gid=os.getgid()))
        command = [system_program("containerd"), "--config", config]
        with running(command, stderr=subprocess.DEVNULL):
            daemon = Containerd(folder)
            eventually(lambda: daemon.socket.exists() and daemon.ctr("version").returncode == 0)
            yield daemon
