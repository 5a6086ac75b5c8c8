"""Tell the wheel builders which releases this cluster's jobs use that lack a wheel."""

import argparse
import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import httpx

from osdc.agents import cycles
from osdc.agents.pypi_cache import wheels
from osdc.agents.pypi_cache.bucket import Bucket
from osdc.agents.pypi_cache.wheels import Matrix, Release

log = logging.getLogger(__name__)

PREBUILT = "prebuilt-cache.txt"
ALWAYS_BUILD = "needbuild.txt"

# A project may upload its wheels some time after the source.
_ASK_AGAIN = timedelta(hours=1)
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


def _entries(text: str) -> set[str]:
    return {line.partition("#")[0].strip() for line in text.splitlines()} - {""}


def _listing(entries: Iterable[object]) -> str:
    return "".join(sorted(f"{entry}\n" for entry in entries))


@dataclass
class Collector:
    cluster: str
    matrix: Matrix
    logs: DownloadLogs
    bucket: Bucket
    index: httpx.Client
    on_progress: Callable[[], None]
    _answers: dict[Release, tuple[datetime, bool | None]] = field(default_factory=dict)

    def _is_covered(self, release: Release, now: datetime) -> bool | None:
        """Return None for a release that the index does not know. A failed lookup raises."""
        if release not in self._answers:
            response = self.index.get(f"/pypi/{release.name}/{release.version}/json")
            covered = None
            if response.status_code != httpx.codes.NOT_FOUND:
                files = response.raise_for_status().json()["urls"]
                covered = self.matrix.is_covered_by(file["filename"] for file in files)
            self._answers[release] = (now, covered)
            self.on_progress()
        return self._answers[release][1]

    def collect(self, now: datetime) -> None:
        """Write both lists, or neither if any read fails: half a list would cancel builds."""
        self._answers = {r: a for r, a in self._answers.items() if now - a[0] < _ASK_AGAIN}
        header = f"# matrix: {self.matrix}\n"
        stored = self.bucket.read(PREBUILT)
        prebuilt = _entries(stored) if stored.startswith(header) else set()
        always = set(map(wheels.normalized, _entries(self.bucket.read(ALWAYS_BUILD))))
        wanted = set()
        for release in sorted(self.logs.releases(now.date())):
            if release.name in always:
                wanted.add(release)
            elif str(release) not in prebuilt:
                covered = self._is_covered(release, now)
                if covered:
                    prebuilt.add(str(release))
                elif covered is not None:
                    wanted.add(release)
        # Written even if unchanged, because the bucket expires the list of a cluster that is gone.
        self.bucket.write(f"wants/{self.cluster}.txt", _listing(wanted))
        if (updated := header + _listing(prebuilt)) != stored:
            self.bucket.write(PREBUILT, updated)
        log.info("%d releases wanted, %d known to have wheels", len(wanted), len(prebuilt))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bucket", "cluster", "index-url", "manylinux"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--python", action="append", required=True)
    parser.add_argument("--architecture", action="append", required=True)
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--heartbeat", type=Path, required=True)
    parser.add_argument("--interval", type=float, default=120)
    options = parser.parse_args()
    logging.getLogger("httpx").setLevel(logging.WARNING)
    collector = Collector(
        options.cluster,
        Matrix(tuple(options.python), tuple(options.architecture), options.manylinux),
        DownloadLogs(options.logs),
        Bucket(options.bucket),
        httpx.Client(base_url=options.index_url, timeout=30, follow_redirects=True),
        options.heartbeat.touch,
    )

    def cycle() -> None:
        options.heartbeat.touch()
        collector.collect(datetime.now(UTC))

    cycles.repeat(cycle, options.interval)


if __name__ == "__main__":
    main()
