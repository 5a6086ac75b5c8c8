"""The image layer that holds osdc and what its agents import, for one architecture."""

import hashlib
import importlib.metadata
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import osdc
from osdc.model.errors import OsdcError
from osdc.model.instances import MACHINES

_PACKAGE = Path(osdc.__file__).parent
_DISTRIBUTIONS = ("boto3", "click", "httpx", "msgspec", "prometheus-client", "pyyaml")
# What an agent can import. Leaving out the rest keeps an edit there from rolling every agent.
_CONTENT = ("__init__.py", "__main__.py", "agents", "cli", "clients", "model")
_GLIBC_TAGS = ("manylinux2014", "manylinux_2_28")
_INSTALL_SECONDS = 600


def requirements(python_version: str) -> list[str]:
    """Pin the agents' dependencies, and theirs, to the versions that run here."""
    target = {
        "python_version": python_version,
        "python_full_version": f"{python_version}.0",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "extra": "",
    }
    pins: dict[str, str] = {}
    pending = [Requirement(name) for name in _DISTRIBUTIONS]
    while pending:
        wanted = pending.pop()
        name = canonicalize_name(wanted.name)
        if name in pins or (wanted.marker and not wanted.marker.evaluate(target)):
            continue
        try:
            installed = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            pins[name] = f"{name}{wanted.specifier}"  # Only the image's Python needs it.
        else:
            pins[name] = f"{name}=={installed.version}"
            pending += map(Requirement, installed.requires or ())
    return sorted(pins.values())


def _files(root: Path) -> list[Path]:
    found = [root] if root.is_file() else root.rglob("*")
    return sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)


def own_files() -> dict[str, Path]:
    return {
        str(path.relative_to(_PACKAGE.parent)): path
        for part in _CONTENT
        for path in _files(_PACKAGE / part)
    }


def content_tag(base_image: str, python_version: str) -> str:
    content = hashlib.sha256(
        repr([base_image, python_version, requirements(python_version)]).encode()
    )
    for name, path in own_files().items():
        content.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return content.hexdigest()[:12]


def pip_target(arch: str, python_version: str) -> list[str]:
    """Return the arguments that make pip fetch for the image instead of for this machine."""
    platforms = [f"--platform={tag}_{MACHINES[arch]}" for tag in _GLIBC_TAGS]
    binary = [
        "--only-binary=:all:",
        "--no-deps",
        "--implementation=cp",
        f"--python-version={python_version}",
    ]
    return [*platforms, *binary, *requirements(python_version)]


def install(arch: str, python_version: str, folder: Path) -> None:
    """Put the agents' dependencies into a folder."""
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "--disable-pip-version-check",
    ]
    try:
        subprocess.run(
            [*pip, f"--target={folder}", *pip_target(arch, python_version)],
            capture_output=True,
            check=True,
            timeout=_INSTALL_SECONDS,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = (error.stderr or b"").decode(errors="replace").strip()[-600:] or "no end in time"
        raise OsdcError(
            f"pip could not fetch the agents' dependencies for {arch}: {cause}"
        ) from error


def build(arch: str, python_version: str, layer: Path) -> None:
    """Write the layer. The same content gives the same bytes."""
    site = f"usr/local/lib/python{python_version}/site-packages"
    with (
        tempfile.TemporaryDirectory(prefix="osdc-") as scratch,
        tarfile.open(layer, "w") as archive,
    ):
        install(arch, python_version, Path(scratch))
        fetched = {str(path.relative_to(scratch)): path for path in _files(Path(scratch))}
        for name, path in {**fetched, **own_files()}.items():
            # Scripts, and the records of them, name this machine's Python.
            if not name.startswith("bin/") and path.name != "RECORD":
                entry = tarfile.TarInfo(f"{site}/{name}")
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)
