"""Container registries, through crane. No Docker daemon is involved."""

import base64
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from osdc.clients import programs
from osdc.model.errors import OsdcError

_TIMEOUT_SECONDS = 1800
_ABSENT = re.compile("MANIFEST_UNKNOWN|NAME_UNKNOWN|NOT_FOUND")


class Crane:
    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = env

    def _run(self, *arguments: str | Path, seconds: float = _TIMEOUT_SECONDS) -> str:
        return programs.run("crane", arguments, timeout=seconds, env=self._env).stdout.strip()

    def digest(self, image: str) -> str | None:
        """Return None only if the registry says that it has no such image."""
        try:
            return self._run("digest", image, seconds=120)
        except programs.ProgramError as error:
            if _ABSENT.search(error.stderr):
                return None
            raise

    def copy(self, source: str, destination: str) -> None:
        self._run("copy", source, destination)

    def append(self, base: str, platform: str, layer: Path, destination: str) -> None:
        parts = (f"--platform={platform}", f"--base={base}", f"--new_layer={layer}")
        self._run("append", *parts, f"--new_tag={destination}")

    def index(self, images: Sequence[str], destination: str) -> None:
        manifests = (f"--manifest={image}" for image in images)
        self._run("index", "append", *manifests, f"--tag={destination}")


@contextmanager
def logged_in(host: str, username: str, password: str) -> Iterator[Crane]:
    """Add one login to a private copy of the user's Docker config."""
    users = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        config = json.loads(users.read_text()) if users.exists() else {}
    except ValueError as error:
        raise OsdcError(f"{users} is not valid JSON: {error}") from error
    login = base64.b64encode(f"{username}:{password}".encode()).decode()
    config.setdefault("auths", {})[host] = {"auth": login}
    # An empty helper makes crane read `auths`, even where the user has a credential store.
    config.setdefault("credHelpers", {})[host] = ""
    with tempfile.TemporaryDirectory(prefix="osdc-") as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        yield Crane({"DOCKER_CONFIG": folder})
