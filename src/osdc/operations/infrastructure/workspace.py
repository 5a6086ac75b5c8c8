"""Turn a root into a folder that OpenTofu can run: its code, its variables and its backend."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import osdc
from osdc.clients import paths
from osdc.clients.tofu import Tofu
from osdc.config.project import Cluster, Project
from osdc.model.errors import OsdcError
from osdc.modules.actions import TofuRoot
from osdc.modules.eks.settings import BaseSettings
from osdc.operations.infrastructure import state

FOLDER = "tofu"
UNSAVED_STATE = "errored.tfstate"
"""Where OpenTofu leaves a state that it could not upload."""

_NOT_COPIED = shutil.ignore_patterns(".terraform", "*.tfstate", "*.tfstate.backup", "__pycache__")


def is_built_in(root: TofuRoot) -> bool:
    return root.source.is_relative_to(Path(osdc.__file__).parent)


def declared(root: TofuRoot, keyword: str) -> set[str]:
    """Return the names of a root's `variable` blocks, or the addresses of its `resource` blocks."""
    code = "\n".join(path.read_text(errors="replace") for path in root.source.glob("*.tf"))
    labels = re.findall(rf'^\s*{keyword}((?:\s+"[\w-]+")+)', code, re.MULTILINE)
    return {".".join(found.replace('"', "").split()) for found in labels}


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def set_backend(folder: Path, backend: Mapping[str, Any]) -> None:
    """An override file takes the place of the root's own backend block, if it has one."""
    write_json(folder / "osdc_override.tf.json", {"terraform": {"backend": backend}})


def write_root(cluster: Cluster, root: TofuRoot, folder: Path) -> None:
    """Write a root so that `tofu init` and `tofu plan` need no arguments."""
    shutil.copytree(
        root.source, folder, ignore=_NOT_COPIED, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    for copied in (folder, *filter(Path.is_dir, folder.glob("[!.]*"))):
        copied.chmod(0o755)  # The package may be installed read-only.
    store = state.store_of(cluster)
    base = cluster.settings(BaseSettings)
    offered = {
        "state_region": store.region,
        "aws_account_id": base.aws_account_id,
        "extra_tags": base.extra_tags,
    }
    wanted = declared(root, "variable")
    variables = {name: value for name, value in offered.items() if name in wanted}
    write_json(folder / "osdc.auto.tfvars.json", {**variables, **root.variables})
    location = {"bucket": store.bucket, "key": state.key_of(cluster, root.name)}
    set_backend(folder, {"s3": {**location, "region": store.region, "dynamodb_table": store.table}})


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
