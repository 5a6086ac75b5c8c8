"""What a module of the user's own does besides its manifests, in a form that can be compared."""

import hashlib
import os
from pathlib import Path

from osdc.config.project import Cluster
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects

KIND = "Script"

# What tools leave behind differs from one checkout to the next.
_GENERATED = (".terraform", "__pycache__", ".venv", ".pytest_cache", ".git", ".DS_Store")
_NOT_RUN = ("kubernetes", "terraform", "tests")


def digests(folder: Path, without: tuple[str, ...] = ()) -> dict[str, str]:
    found = {}
    for parent, folders, files in os.walk(folder):
        skipped = (*_GENERATED, *without) if Path(parent) == folder else _GENERATED
        folders[:] = sorted(name for name in folders if name not in skipped)
        for path in (Path(parent, name) for name in sorted(files) if name not in skipped):
            if path.is_file() and path.suffix != ".md":
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()[:12]
                found[path.relative_to(folder).as_posix()] = digest
    return found


def script_manifest(script: Path, cluster: Cluster) -> Manifest:
    """Describe a `deploy.sh` by the files beside it, and the block that it may read."""
    name = script.parent.name
    block = cluster.source.get(name) or cluster.source.get(name.replace("-", "_"))
    return objects.manifest(
        "osdc.io/v1", KIND, name, files=digests(script.parent, _NOT_RUN), settings=block
    )
