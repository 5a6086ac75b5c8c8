"""Prepare a node whose root folder is mounted at `--root`. Each task is safe to run again.

No task keeps a done-marker: each compares the host with what it should be.
"""

from __future__ import annotations

import argparse
import ipaddress
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

HOSTS_MARK = "# managed-by: osdc-harbor-mirror"
GOVERNORS = "sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor"
COMMAND_TIMEOUT_SECONDS = 120

_UPSTREAMS = {"docker.io": "registry-1.docker.io"}
_MIRROR = """\
server = "https://{upstream}"

[host."http://{harbor}/v2/{project}"]
  capabilities = ["pull", "resolve"]
  override_path = true
  skip_verify = true
"""
_HARBOR_ITSELF = """\
server = "http://{harbor}"

[host."http://{harbor}"]
  capabilities = ["pull", "resolve"]
  skip_verify = true
"""
_GOVERNOR_UNIT = f"""\
[Unit]
Description=Set the CPU governor to performance

[Service]
Type=oneshot
ExecStart=-/bin/sh -c 'echo performance | tee /{GOVERNORS}'

[Install]
WantedBy=multi-user.target
"""


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _put(path: Path, text: str) -> None:
    """Replace a file in one step, since containerd and modprobe may be reading it."""
    if path.is_file() and path.read_bytes() == text.encode():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.osdc")
    draft.write_text(text)
    draft.replace(path)
    print(f"wrote {path}")


def _on_host(root: Path, *command: str) -> None:
    """Run one of the host's programs in the host's namespaces. A failure only warns."""
    enter = ["chroot", str(root), "nsenter", "--target", "1", "--mount", "--"]
    try:
        subprocess.run([*enter, *command], check=True, timeout=COMMAND_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        _warn(f"`{' '.join(command)}` failed on the host: {error}")


def _name_harbor(hosts: Path, name: str, address: str) -> None:
    old = hosts.read_bytes()
    others = [
        line
        for line in old.splitlines()
        if HOSTS_MARK.encode() not in line and line.split(b"#")[0].split()[1:] != [name.encode()]
    ]
    new = b"\n".join([*others, f"{address} {name} {HOSTS_MARK}\n".encode()])
    if new != old:
        # In place: the file is bind-mounted, and a rename would leave those mounts behind.
        with hosts.open("r+b") as file:
            file.write(new)
            file.truncate()
        print(f"{name} is now {address}")


def mirror_registries(root: Path, harbor: str, address: str, mirrors: Sequence[str]) -> None:
    """Send pulls to Harbor's node port first. containerd reads these files at each pull."""
    _name_harbor(root / "etc/hosts", harbor.rpartition(":")[0], address)
    folder = root / "etc/containerd/certs.d"
    for mirror in mirrors:
        registry, _, project = mirror.partition("=")
        upstream = _UPSTREAMS.get(registry, registry)
        text = _MIRROR.format(upstream=upstream, harbor=harbor, project=project)
        _put(folder / registry / "hosts.toml", text)
    _put(folder / harbor / "hosts.toml", _HARBOR_ITSELF.format(harbor=harbor))


def tune_performance(root: Path) -> None:
    governors = sorted(root.glob(GOVERNORS))
    if not governors:
        print("this instance type has no CPU governor")
    for governor in governors:
        try:
            governor.write_text("performance\n")
        except OSError as error:
            _warn(f"cannot set {governor}: {error.strerror}")
    units = root / "etc/systemd/system"
    _put(units / "cpu-performance.service", _GOVERNOR_UNIT)
    enabled = units / "multi-user.target.wants/cpu-performance.service"
    if not enabled.is_symlink():
        enabled.parent.mkdir(exist_ok=True)
        enabled.symlink_to("../cpu-performance.service")
    if os.path.lexists(root / "usr/bin/nvidia-smi"):
        _on_host(root, "nvidia-smi", "--persistence-mode=1")


def block_modules(root: Path, name: str, modules: Sequence[str], drop_page_cache: bool) -> None:
    rules = "".join(f"blacklist {module}\ninstall {module} /bin/false\n" for module in modules)
    _put(root / f"etc/modprobe.d/disable-{name}.conf", rules)
    loaded = {line.split()[0] for line in (root / "proc/modules").read_text().splitlines()}
    for module in modules:
        if module in loaded:
            _on_host(root, "rmmod", module)
    # Once per boot, as /run is: a rollout must not take the cache from running jobs.
    dropped = root / f"run/osdc/{name}-page-cache-dropped"
    if drop_page_cache and not dropped.exists():
        (root / "proc/sys/vm/drop_caches").write_text("1\n")
        _put(dropped, "")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True)
    tasks = parser.add_subparsers(dest="task", required=True)
    mirror = tasks.add_parser("mirror-registries")
    mirror.add_argument("--harbor", required=True, metavar="NAME:PORT")
    mirror.add_argument("--address", required=True, type=ipaddress.ip_address)
    mirror.add_argument("mirrors", nargs="+", metavar="REGISTRY=PROJECT")
    tasks.add_parser("tune-performance")
    block = tasks.add_parser("block-modules")
    block.add_argument("--name", required=True)
    block.add_argument("--drop-page-cache", action="store_true")
    block.add_argument("modules", nargs="+")
    return parser


def main(arguments: Sequence[str]) -> int:
    given = _parser().parse_args(arguments)
    try:
        if given.task == "mirror-registries":
            mirror_registries(given.root, given.harbor, str(given.address), given.mirrors)
        elif given.task == "tune-performance":
            tune_performance(given.root)
        else:
            block_modules(given.root, given.name, given.modules, given.drop_page_cache)
    except OSError as error:
        print(f"{given.task} failed: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
