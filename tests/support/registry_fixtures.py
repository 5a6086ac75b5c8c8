"""A real container registry on loopback."""

import io
import json
import subprocess
import tarfile

import pytest

from osdc.clients import programs
from tests.support.system_programs import free_port, system_program
from tests.support.waiting import eventually


class Registry:
    def __init__(self, host, folder):
        self.host = host
        self.log = folder / "log"
        self._folder = folder

    def crane(self, *arguments):
        return programs.run("crane", arguments, timeout=120).stdout.strip()

    def push(self, name, content=""):
        """Push a tiny image and return its digest."""
        layer = self._folder / "layer.tar"
        with tarfile.open(layer, "w") as archive:
            archive.addfile(tarfile.TarInfo(name.replace("/", "-") + content), io.BytesIO())
        return self.crane("append", "-f", layer, "-t", f"{self.host}/{name}").rpartition("@")[2]

    def push_for_both_architectures(self, name):
        images = []
        for arch in ("amd64", "arm64"):
            self.push(f"{name}-{arch}")
            images.append(f"--manifest={self.host}/{name}-{arch}")
            self.crane("mutate", f"--set-platform=linux/{arch}", f"{self.host}/{name}-{arch}")
        self.crane("index", "append", *images, "-t", f"{self.host}/{name}")


@pytest.fixture(scope="module")
def image_registry(tmp_path_factory):
    program = system_program("docker-registry")
    folder = tmp_path_factory.mktemp("registry")
    host = f"127.0.0.1:{free_port()}"
    config = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": host},
    }
    (folder / "config.json").write_text(json.dumps(config))
    registry = Registry(host, folder)
    with (
        registry.log.open("w") as log,
        subprocess.Popen(
            [program, "serve", folder / "config.json"], stdout=log, stderr=log
        ) as server,
    ):
        try:
            eventually(lambda: "listening on" in registry.log.read_text())
            yield registry
        finally:
            server.kill()
