"""Two folders and a symlink: fill the idle folder, then point the link at it."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

MANIFEST = ".manifest.json"
RSYNC = ("rsync", "--recursive", "--links", "--perms", "--times", "--modify-window=-1")
"""Compares nanoseconds, because a ref that moves keeps its size."""

_FORMAT = 1
_OBJECT_FILE = re.compile(r"/objects/(pack/pack-[0-9a-f]+\.\w+|[0-9a-f]{2}/[0-9a-f]{38,})$")
_COMMAND_SECONDS = 3600


class CacheError(Exception):
    """A step failed; the published copy is untouched."""


def run(*command: str | Path, stdin: str = "") -> None:
    done = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_COMMAND_SECONDS,
        check=False,
    )
    if done.returncode:
        raise CacheError(f"{command[0]} exited with {done.returncode}: {done.stderr.strip()}")


def object_files(folder: Path) -> set[str]:
    """Return the packs and loose objects of every repository below a folder."""
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return {os.path.relpath(path, folder) for path in paths if _OBJECT_FILE.search(path)}


class Manifest(NamedTuple):
    """What one published copy holds."""

    generation: str
    objects: frozenset[str]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields.get("version") != _FORMAT:
            raise CacheError(f"the manifest has version {fields.get('version')}, not {_FORMAT}")
        return cls(fields["generation"], frozenset(fields["objects"]))

    def write(self, path: Path) -> None:
        fields = {"generation": self.generation, "objects": sorted(self.objects)}
        path.write_text(json.dumps({"version": _FORMAT, **fields}), encoding="utf-8")


def point(link: Path, target: str) -> None:
    """Create or move a symlink in one step. `target` is relative, as readers mount elsewhere."""
    new = link.with_name(".new-link")
    new.unlink(missing_ok=True)
    new.symlink_to(target)
    new.replace(link)


class Slots:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.current = root / ".current"

    def idle(self) -> Path:
        in_use = self.current.resolve().name
        folder = self.root / (".slot-b" if in_use == ".slot-a" else ".slot-a")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def publish(self, folder: Path) -> None:
        point(self.current, folder.name)
