"""The central tier: fetch each repository, publish a snapshot, and serve it by rsync."""

import argparse
import logging
import shutil
import subprocess
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from osdc.agents import cycles
from osdc.agents.git_cache import slots
from osdc.agents.git_cache.metrics import Metrics
from osdc.agents.git_cache.slots import CacheError, Manifest, Slots

log = logging.getLogger(__name__)

_GIT_SETTINGS = (
    "gc.autoDetach=false",
    # Every node would download a rewritten base pack again.
    "gc.bigPackThreshold=200m",
    "gc.writeCommitGraph=false",
    "fetch.unpackLimit=1",
    # Git appends to reflogs in place, which would change the hard-linked snapshots too.
    "core.logAllRefUpdates=false",
    "http.lowSpeedLimit=1000",
    "http.lowSpeedTime=60",
)


def _git(folder: Path, *arguments: str | Path) -> None:
    settings = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    slots.run("git", "-C", folder, *settings, *arguments)


def _remove_leftovers(git_dir: Path) -> None:
    """Remove what a killed git left. Nothing else writes here, so no lock is live."""
    for pattern in ("*.lock", "tmp_pack_*"):
        for path in git_dir.rglob(pattern):
            if path.is_file():
                path.unlink()


def _update(folder: Path, url: str, *, bare: bool) -> None:
    _remove_leftovers(folder if bare else folder / ".git")
    _git(folder, "remote", "set-url", "origin", url)
    branches = "+refs/heads/*:refs/heads/*" if bare else "+refs/heads/*:refs/remotes/origin/*"
    fetch = ("fetch", "--quiet", "--prune", "--no-recurse-submodules", "origin")
    _git(folder, *fetch, branches, "+refs/tags/*:refs/tags/*")
    if not bare:
        _git(folder, "remote", "set-head", "origin", "--auto")
        _git(folder, "checkout", "--quiet", "--force", "--detach", "origin/HEAD")
        _git(folder, "submodule", "sync", "--recursive")
        _git(folder, "submodule", "update", "--init", "--recursive", "--force", "--jobs=4")


class Central:
    """`repositories` are `owner/name.git` to keep bare, or `owner/name` with submodules."""

    def __init__(self, root: Path, base_url: str, repositories: Sequence[str]) -> None:
        self._slots = Slots(root)
        self._work = root / "work"
        self._base_url = base_url.rstrip("/")
        self._repositories = repositories
        self.metrics = Metrics("central")

    def refresh(self) -> None:
        """A repository that cannot be fetched keeps its last state and holds up no other."""
        self._work.mkdir(parents=True, exist_ok=True)
        self._forget_unlisted()
        for repository in self._repositories:
            try:
                with self.metrics.measure(repository):
                    self._fetch(repository)
            except (CacheError, subprocess.TimeoutExpired) as error:
                log.error("cannot fetch %s: %s", repository, error)
        if self._repositories and not any(self._work.glob("*/*")):
            raise CacheError("no repository could be fetched, so there is nothing to serve")
        self._publish()

    def _forget_unlisted(self) -> None:
        for folder in list(self._work.glob("*/*")):
            if str(folder.relative_to(self._work)) not in self._repositories:
                shutil.rmtree(folder)

    def _fetch(self, repository: str) -> None:
        folder, bare = self._work / repository, repository.endswith(".git")
        url = f"{self._base_url}/{repository.removesuffix('.git')}.git"
        if not folder.exists():
            partial = self._slots.root / "partial"
            if partial.exists():
                shutil.rmtree(partial)
            _git(self._work, "clone", "--quiet", *(["--bare"] if bare else []), url, partial)
            folder.parent.mkdir(exist_ok=True)
            partial.rename(folder)
        _update(folder, url, bare=bare)

    def _publish(self) -> None:
        idle = self._slots.idle()
        linked = ("--delete", "--exclude=FETCH_HEAD", f"--link-dest={self._work}")
        slots.run(*slots.RSYNC, *linked, f"{self._work}/", idle)
        Manifest(uuid.uuid4().hex, frozenset(slots.object_files(idle))).write(idle / slots.MANIFEST)
        self._slots.publish(idle)
        log.info("published %s", idle.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--rsyncd-config", required=True)
    parser.add_argument("--interval", type=float, required=True)
    parser.add_argument("--metrics-port", type=int, required=True)
    parser.add_argument("repositories", nargs="*")
    options = parser.parse_args()
    central = Central(options.root, options.base_url, options.repositories)
    central.metrics.serve(options.metrics_port)
    command = ["rsync", "--daemon", "--no-detach", f"--config={options.rsyncd_config}"]
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def cycle() -> None:
        if server.poll() is not None:
            sys.exit(f"the rsync server exited with {server.returncode}")
        central.refresh()

    try:
        cycles.repeat(cycle, options.interval, retry_seconds=30)
    finally:
        server.terminate()


if __name__ == "__main__":
    main()
