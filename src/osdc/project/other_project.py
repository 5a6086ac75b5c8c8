"""The project as another folder or a git ref has it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from osdc.clients import git
from osdc.config.project import Project
from osdc.modules import registry


def _may_reach_out(root: Path) -> bool:
    """Tell whether a link or a kustomization could lead to the rest of the repository."""
    return any(
        path.is_symlink()
        or (path.stem.lower() == "kustomization" and b"../.." in path.read_bytes())
        for path in root.rglob("*")
    )


@contextmanager
def load_other(project: Project, against: str) -> Iterator[Project]:
    """Load a folder if `against` names one, and else that ref of the project's repository."""
    inside = project.clusters_file.is_relative_to(project.root)
    with tempfile.TemporaryDirectory(prefix="osdc-") as scratch:
        if Path(against).is_dir():
            root = Path(against).resolve()
        else:
            root = git.export(project.root, against, Path(scratch).resolve())
            if _may_reach_out(root):
                git.export(project.root, against, Path(scratch).resolve(), whole=True)
        same_name = root / project.clusters_file.relative_to(project.root) if inside else None
        yield registry.load_project(root, same_name if same_name and same_name.exists() else None)
