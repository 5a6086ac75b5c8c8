"""The releases that jobs fetched from the public index, from nginx's daily logs."""

import re
from datetime import date, timedelta
from pathlib import Path

from osdc.agents.pypi_cache.wheels import Release

KEPT = timedelta(days=30)

_LOG_NAME = re.compile(r"fallback\.(\d{4}-\d\d-\d\d)\.log")
_LAST_SEGMENT = re.compile(r"/([^/\s\"?#]+)(?![^\s\"?#])")


class DownloadLogs:
    """Reads each line once, as a month of logs is too much to read every cycle."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, tuple[int, set[Release]]] = {}

    def releases(self, today: date) -> set[Release]:
        """Return the releases in the logs that are kept, and delete the older logs."""
        self._folder.mkdir(parents=True, exist_ok=True)
        oldest = (today - KEPT).isoformat()
        kept = []
        for path in self._folder.iterdir():
            if not (match := _LOG_NAME.fullmatch(path.name)):
                continue
            if match[1] < oldest:
                path.unlink()
            else:
                kept.append(path)
        self._read = {path: self._catch_up(path) for path in kept}
        return {release for _, found in self._read.values() for release in found}

    def _catch_up(self, path: Path) -> tuple[int, set[Release]]:
        offset, found = self._read.get(path, (0, set()))
        with path.open("rb") as file:
            if offset <= path.stat().st_size:
                file.seek(offset)
            else:
                offset = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                offset += len(line)
                names = _LAST_SEGMENT.findall(line.decode(errors="replace"))
                found.update(filter(None, map(Release.of, names)))
        return offset, found
