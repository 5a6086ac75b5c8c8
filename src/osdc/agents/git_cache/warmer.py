"""The node tier: copy the central tier's snapshot to this node's disk."""

import argparse
import logging
import time
from pathlib import Path

from osdc.agents import cycles
from osdc.agents.git_cache import slots
from osdc.agents.git_cache.metrics import Metrics
from osdc.agents.git_cache.slots import CacheError, Manifest, Slots

log = logging.getLogger(__name__)

KEEP_OBJECTS_SECONDS = 24 * 3600
"""A clone borrows objects from the folder itself, not through the link, for the whole job."""

_ATTEMPTS = 3
_TIME_LIMITS = ("--contimeout=10", "--timeout=300")
_KEEP_OBJECTS = ("--filter=P objects/pack/pack-*", "--filter=P objects/[0-9a-f][0-9a-f]/*")
# Jobs run as any user, and git refuses a repository of another owner.
_GIT_CONFIG = "[safe]\n\tdirectory = *\n"


class Warmer:
    def __init__(self, root: Path, source: str) -> None:
        self._slots = Slots(root)
        self._source = source.rstrip("/")
        self._dropped_at: dict[Path, float] = {}
        """Object files that the central tier no longer has."""

    def refresh(self, now: float) -> None:
        config = self._slots.root / ".gitconfig"
        if not config.exists() or config.read_text(encoding="utf-8") != _GIT_CONFIG:
            config.write_text(_GIT_CONFIG, encoding="utf-8")
        idle = self._slots.idle()
        manifest = self._copy_one_generation(idle)
        self._expire_objects(idle, manifest, now)
        self._slots.publish(idle)
        self._link_owners(idle)
        log.info("published generation %s in %s", manifest.generation, idle.name)

    def _rsync(self, *arguments: str | Path, stdin: str = "") -> None:
        slots.run(*slots.RSYNC, *_TIME_LIMITS, *arguments, stdin=stdin)

    def _served_manifest(self) -> Manifest:
        copy = self._slots.root / slots.MANIFEST
        self._rsync(f"{self._source}/{slots.MANIFEST}", copy)
        return Manifest.read(copy)

    def _copy_one_generation(self, idle: Path) -> Manifest:
        """Copy until the central tier serves the same generation before and after."""
        current = self._slots.current
        reuse = [f"--link-dest={current.resolve()}"] if current.exists() else []
        folders = (*reuse, f"{self._source}/", str(idle))
        manifest = self._served_manifest()
        for _ in range(_ATTEMPTS):
            # Objects first: running jobs still read this folder, and must find what a ref names.
            wanted = "\n".join(sorted(manifest.objects))
            self._rsync("--files-from=-", "--ignore-missing-args", *folders, stdin=wanted)
            self._rsync("--delete", *_KEEP_OBJECTS, *folders)
            copied, manifest = manifest, self._served_manifest()
            if copied.generation == manifest.generation:
                return manifest
        raise CacheError(f"the central tier moved on during each of {_ATTEMPTS} copies")

    def _expire_objects(self, idle: Path, manifest: Manifest, now: float) -> None:
        dropped = {idle / name for name in slots.object_files(idle) - manifest.objects}
        other_slot = {p: at for p, at in self._dropped_at.items() if not p.is_relative_to(idle)}
        self._dropped_at = other_slot | {path: self._dropped_at.get(path, now) for path in dropped}
        for path in dropped:
            if now - self._dropped_at[path] >= KEEP_OBJECTS_SECONDS:
                path.unlink()

    def _link_owners(self, published: Path) -> None:
        for owner in published.iterdir():
            if owner.is_dir():
                target = f"{self._slots.current.name}/{owner.name}"
                slots.point(self._slots.root / owner.name, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--source", required=True)
    parser.add_argument("--ready-file", type=Path, required=True)
    parser.add_argument("--interval", type=float, required=True)
    parser.add_argument("--metrics-port", type=int, required=True)
    options = parser.parse_args()
    warmer, metrics = Warmer(options.root, options.source), Metrics("node")
    metrics.serve(options.metrics_port)

    def cycle() -> None:
        with metrics.measure():
            warmer.refresh(time.monotonic())
        options.ready_file.touch()

    cycles.repeat(cycle, options.interval, retry_seconds=15)


if __name__ == "__main__":
    main()
