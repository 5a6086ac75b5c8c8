"""A private copy of a root under `.osdc/`, for OpenTofu to run in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import osdc
from osdc.clients import paths
from osdc.clients.tofu import Tofu
from osdc.config.project import Cluster, Project
from osdc.model.errors import OsdcError
from osdc.modules.actions import TofuRoot
from osdc.project.tofu_roots import write_root

FOLDER = "tofu"
UNSAVED_STATE = "errored.tfstate"
"""Where OpenTofu leaves a state that it could not upload."""


def is_built_in(root: TofuRoot) -> bool:
    return root.source.is_relative_to(Path(osdc.__file__).parent)


def _link_surroundings(project_root: Path, inner: Path, tree: Path) -> None:
    """Let paths such as `../../common` in a user's root lead where they do in the project."""
    outside, inside = project_root, tree
    for part in inner.parts:
        inside.mkdir(parents=True, exist_ok=True)
        for neighbour in outside.iterdir():
            if neighbour.name not in {part, ".osdc"}:
                (inside / neighbour.name).symlink_to(neighbour)
        outside, inside = outside / part, inside / part


def refuse_unsaved_state(home: Path) -> None:
    for unsaved in home.rglob(UNSAVED_STATE):
        raise OsdcError(
            f"{unsaved} is a state that an earlier run could not upload; in its folder, run "
            f"`tofu init && tofu state push -force {UNSAVED_STATE}`, then delete the file"
        )


@contextmanager
def opened(project: Project, cluster: Cluster, root: TofuRoot) -> Iterator[Tofu]:
    """Yield a fresh copy of the root under `.osdc/`, which no other process uses meanwhile."""
    home = paths.state_dir(project.root) / FOLDER / cluster.id / root.name
    with paths.locked(home / "lock"):
        tree = home / "root"
        refuse_unsaved_state(tree)
        shutil.rmtree(tree, ignore_errors=True)
        folder = tree
        if not is_built_in(root) and root.source.is_relative_to(project.root):
            inner = root.source.relative_to(project.root)
            _link_surroundings(project.root, inner, tree)
            folder = tree / inner
        write_root(cluster, root, folder)
        tofu = Tofu(folder, home / "data")
        try:
            yield tofu
        finally:
            tofu.discard_plan()
