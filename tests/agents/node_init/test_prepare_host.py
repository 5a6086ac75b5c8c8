"""Each task runs with its rendered arguments, against a folder that stands for the host."""

import ast
import sys
import tomllib
from pathlib import Path

import pytest

from osdc.agents.node_init import prepare_host
from osdc.modules.harbor.registries import REGISTRIES
from tests.support.projects import find
from tests.support.rendered_agents import render_everything

GOVERNOR = "sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor"
DAEMONS = (
    "registry-mirror-config",
    "node-performance-tuning",
    "algif-mitigation",
    "dirtyfrag-mitigation",
)


class Host:
    def __init__(self, folder, bundle):
        self.root = folder / "host"
        self._bundle = bundle
        self._log = folder / "commands"
        self.chroot = folder / "bin/chroot"
        self.chroot.parent.mkdir()
        self.chroot.write_text(f'#!/bin/sh\nshift 6; echo "$*" >>{self._log}\n')
        self.chroot.chmod(0o755)
        self._log.touch()
        self.write("etc/hosts", "127.0.0.1 localhost\n")
        self.write("proc/modules", "esp4 1 0 - Live\nrxrpc 1 0 - Live\nesp6_offload 1 0 - Live\n")
        self.write("proc/sys/vm/drop_caches", "")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def run(self, daemon, address="2001:db8::1"):
        pod = find(self._bundle, "DaemonSet", daemon)["spec"]["template"]["spec"]
        _, program, root, *task = pod["initContainers"][0]["command"]
        assert (program, root) == ("prepare_host.py", "--root=/host")
        task = [word.replace("$(NODE_IP)", address) for word in task]
        return prepare_host.main([f"--root={self.root}", *task])

    @property
    def commands(self):
        return self._log.read_text().splitlines()

    def files(self):
        found = filter(Path.is_file, self.root.rglob("*"))
        return {path: (path.read_bytes(), path.stat().st_ino) for path in found}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return render_everything(tmp_path_factory.mktemp("everything"))


@pytest.fixture
def host(tmp_path, bundle, monkeypatch):
    """Its `chroot`, the only program on PATH, records what would run on the host."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Host(tmp_path, bundle)


@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_second_run_succeeds_and_changes_nothing(host, daemon):
    before = host.files()
    assert host.run(daemon) == 0
    after = host.files()
    assert host.run(daemon) == 0
    assert before != after == host.files()


def test_the_hosts_line_is_replaced_in_place_and_other_lines_stay(host):
    host.write("etc/hosts", "10.0.0.1 harbor\n10.0.0.2 harbor.example.org\n# harbor\n::1 localhost")
    inode = (host.root / "etc/hosts").stat().st_ino
    host.run("registry-mirror-config", "2001:db8:1111:2222::1")
    host.run("registry-mirror-config", "2001:db8::2")
    assert host.read("etc/hosts").splitlines() == [
        "10.0.0.2 harbor.example.org",
        "# harbor",
        "::1 localhost",
        "2001:db8::2 harbor # managed-by: osdc-harbor-mirror",
    ]
    assert (host.root / "etc/hosts").stat().st_ino == inode


def test_every_registry_goes_to_its_project_first_and_then_upstream(host):
    host.run("registry-mirror-config")
    files = {
        folder.name: tomllib.loads((folder / "hosts.toml").read_text())
        for folder in (host.root / "etc/containerd/certs.d").iterdir()
    }
    assert files.pop("harbor:30002")["server"] == "http://harbor:30002"
    assert {name: list(file["host"]) for name, file in files.items()} == {
        r.host: [f"http://harbor:30002/v2/{r.project}"] for r in REGISTRIES
    }
    assert files["docker.io"]["server"] == "https://registry-1.docker.io"
    assert files["quay.io"]["server"] == "https://quay.io"


def test_an_empty_node_address_is_refused_before_anything_is_written(host):
    before = host.files()
    with pytest.raises(SystemExit, match="2"):
        host.run("registry-mirror-config", address="")
    assert host.files() == before


def test_tuning_sets_every_governor_now_and_at_boot_and_persistence_on_gpus(host, capsys):
    for cpu in (0, 11):
        host.write(GOVERNOR.format(cpu), "powersave\n")
    (host.root / GOVERNOR.format(1)).mkdir(parents=True)
    assert host.run("node-performance-tuning") == 0
    assert {host.read(GOVERNOR.format(cpu)) for cpu in (0, 11)} == {"performance\n"}
    assert "cannot set" in capsys.readouterr().err
    assert "tee /sys/" in host.read(
        "etc/systemd/system/multi-user.target.wants/cpu-performance.service"
    )
    assert host.commands == []
    host.write("usr/bin/nvidia-smi", "")
    host.run("node-performance-tuning")
    assert host.commands == ["nvidia-smi --persistence-mode=1"]


def test_mitigations_block_their_modules_and_unload_only_the_loaded(host):
    host.run("algif-mitigation")
    assert "install algif_aead /bin/false\n" in host.read("etc/modprobe.d/disable-algif.conf")
    assert (host.commands, host.read("proc/sys/vm/drop_caches")) == ([], "")
    host.run("dirtyfrag-mitigation")
    rules = host.read("etc/modprobe.d/disable-dirtyfrag.conf")
    assert all(f"install {module} /bin/false\n" in rules for module in ("esp4", "esp6", "rxrpc"))
    assert host.commands == ["rmmod esp4", "rmmod rxrpc"]


def test_the_page_cache_is_dropped_once(host):
    host.run("dirtyfrag-mitigation")
    assert host.read("proc/sys/vm/drop_caches") == "1\n"
    host.write("proc/sys/vm/drop_caches", "")
    host.run("dirtyfrag-mitigation")
    assert host.read("proc/sys/vm/drop_caches") == ""


def test_a_module_that_will_not_unload_only_warns(host, capsys):
    host.chroot.write_text("#!/bin/sh\nexit 1\n")
    assert host.run("dirtyfrag-mitigation") == 0
    assert "`rmmod esp4` failed" in capsys.readouterr().err


def test_a_host_that_cannot_be_written_fails_so_that_the_taint_stays(host, capsys):
    host.write("etc/modprobe.d", "a file in the folder's place")
    assert host.run("algif-mitigation") == 1
    assert "block-modules failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    "path", sorted(Path(prepare_host.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_node_programs_keep_to_python_3_9_and_its_standard_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))))
    imported = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
    imported += [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
