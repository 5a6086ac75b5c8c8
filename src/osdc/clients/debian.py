"""Debian's packages, unpacked into a folder of the cache. Nothing is installed on the machine."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from osdc.clients import paths, programs
from osdc.model import progress

_FETCH_SECONDS = 1800
# The machine's sources and keys, with a state of our own in which nothing is installed yet.
_APT_SETTINGS = """\
Dir::State "{0}"; Dir::State::status "{0}/status"; Dir::Cache "{0}"; Dir::Log "{0}";
Dir::Etc::Preferences "{0}/preferences"; Acquire::Languages "none";
APT::Install-Recommends "false";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
_UNPACK = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink --no-same-owner "$@"'
_LEFT_OUT = ("share/doc", "share/info", "share/locale", "share/man", "share/perl", "lib/*/perl")


def unpacked(name: str, packages: Sequence[str], pins: Mapping[str, str] | None = None) -> Path:
    """Return a root folder with these packages and all that they depend on.

    `pins` gives upstream versions. A release that lacks one, such as Ubuntu, supplies its own.
    """

    def build(root: Path) -> None:
        progress.say(f"Fetching Debian's packages for {name}, once")
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            archives = _fetch(Path(scratch), packages, pins or {})
            for folder in ("bin", "sbin", "lib", "lib64"):
                (root / "usr" / folder).mkdir(parents=True)
                (root / folder).symlink_to(f"usr/{folder}")
            left_out = [f"--exclude=./usr/{pattern}" for pattern in _LEFT_OUT]
            with progress.counting("Unpacking", len(archives)) as advance:
                for archive in archives:
                    command = ["-o", "pipefail", "-c", _UNPACK, str(archive), *left_out]
                    programs.run("bash", command, cwd=root, timeout=_FETCH_SECONDS)
                    advance()

    key = hashlib.sha256(repr((packages, pins)).encode()).hexdigest()[:12]
    return paths.built_once(paths.cache_dir() / "programs" / f"debian-{key}", build)


def _fetch(scratch: Path, packages: Sequence[str], pins: Mapping[str, str]) -> list[Path]:
    for folder in ("lists", "archives"):
        (scratch / folder / "partial").mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "apt.conf").write_text(_APT_SETTINGS.format(scratch))
    (scratch / "preferences").write_text(
        "".join(f"Package: {p}\nPin: version {v}*\nPin-Priority: 999\n\n" for p, v in pins.items())
    )
    apt = ["--quiet", "--yes", f"--config-file={scratch / 'apt.conf'}"]
    programs.run("apt-get", [*apt, "update"], timeout=_FETCH_SECONDS)
    programs.run("apt-get", [*apt, "install", "--download-only", *packages], timeout=_FETCH_SECONDS)
    return sorted(scratch.glob("archives/*.deb"))
