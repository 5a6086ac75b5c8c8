"""Read a load file and a label map."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from osdc.capacity.load import dates, numbers, sheets
from osdc.capacity.load.dates import DateOrder
from osdc.capacity.load.kinds import MONDAY, Count, Counts, Job, Load, Trace
from osdc.capacity.load.sheets import Column, Layout
from osdc.config import folders
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding, FindingsError

TRACE_HEADER = ("label", "queued_at", "duration_seconds")

_LABELS = ("label", "runner", "labels", "runner_label", "runner_type", "runs_on", "name")
_QUEUED = {
    "label": _LABELS,
    "queued_at": ("queue_time", "queued", "created_at", "timestamp", "time", "queued_seconds"),
}
_LAYOUTS = (
    Layout(
        {
            "runner": _LABELS,
            "peak_concurrent": ("peak", "peak_concurrency"),
            "jobs_30d": ("jobs_30_days", "jobs_per_month"),
        }
    ),
    Layout({**_QUEUED, "duration_seconds": ("duration", "duration_s", "duration_sec", "seconds")}),
    Layout({**_QUEUED, "duration_minutes": ("duration_min", "minutes")}),
    Layout({**_QUEUED, "started_at": (), "completed_at": ("finished_at",)}),
)
_MAP_LAYOUT = Layout({"old": ("old_label", "from"), "new": ("new_label", "to")})
_FIRST_REAL_DATE = 1e9
_LONGEST_JOB = 35 * 86_400  # GitHub ends a workflow run after 35 days.
_MOST_JOBS_30D = 300_000_000


def read_load(
    path: Path,
    renames: Mapping[str, str] | None = None,
    *,
    date_order: DateOrder | None = None,
    scale: float = 1,
    job_minutes: float | None = None,
) -> Load:
    """Read counts or a trace, whichever the header says. Labels come back in lower case."""
    columns = sheets.read(path, *_LAYOUTS)
    written = columns.get("runner") or columns["label"]
    if "" in written.cells:
        raise written.fault(written.cells.index(""), "but every row needs one", "fill it in")
    renamed = {cell: (renames or {}).get(cell.lower(), cell.lower()) for cell in set(written.cells)}
    labels = [renamed[cell] for cell in written.cells]
    if "runner" in columns:
        return Counts(_counts(columns, labels, scale), job_minutes or Counts.job_minutes)
    if scale != 1 or job_minutes:
        raise OsdcError(f"{path} is a trace; --scale and --job-minutes are for counts per runner")
    return _trace(columns, labels, date_order)


def _counts(columns: Mapping[str, Column], labels: list[str], scale: float) -> dict[str, Count]:
    written = columns["runner"]
    peaks = numbers.numbers(columns["peak_concurrent"], whole=True)
    totals = numbers.numbers(columns["jobs_30d"], whole=True)
    first_rows: dict[str, int] = {}
    counts: dict[str, Count] = {}
    for row, (label, peak, total) in enumerate(zip(labels, peaks, totals, strict=True)):
        first = first_rows.setdefault(written.cells[row].lower(), row)
        if first != row:
            raise written.fault(row, f"as on line {written.lines[first]}", "keep one row")
        if total and not peak:
            raise columns["peak_concurrent"].fault(row, "though there are jobs", "write 1 or more")
        if max(peak, total) * scale > _MOST_JOBS_30D:
            raise written.fault(row, "whose counts are too large to simulate", "check the row")
        # Old labels that map to one runner add up.
        before = counts.get(label, Count(0, 0))
        counts[label] = Count(
            before.peak + math.ceil(peak * scale), before.jobs_30d + round(total * scale)
        )
    return counts


def _trace(columns: Mapping[str, Column], labels: list[str], order: DateOrder | None) -> Trace:
    queued = dates.moments(columns["queued_at"], order)
    if length := columns.get("completed_at"):
        started, ended = dates.moments(columns["started_at"], order), dates.moments(length, order)
        seconds = [end - start for start, end in zip(started, ended, strict=True)]
    elif length := columns.get("duration_minutes"):
        seconds = numbers.durations(length, 60)
    else:
        length = columns["duration_seconds"]
        seconds = numbers.durations(length)
    for row, duration in enumerate(seconds):
        if not 0 <= duration <= _LONGEST_JOB:
            raise length.fault(row, "but a job takes from 0 seconds to 35 days", "check the unit")
    first = min(queued)
    jobs = sorted(map(Job, (moment - first for moment in queued), labels, seconds))
    return Trace(tuple(jobs), first if first > _FIRST_REAL_DATE else MONDAY + first)


def read_label_map(sources: Iterable[str]) -> dict[str, str]:
    """Join `OLD=NEW` pairs, CSV files with the header `old,new` and YAML files of `old: new`."""
    pairs: list[tuple[str, object]] = []
    for source in sources:
        path = Path(source)
        if "=" in source and not path.exists():
            pairs += [pair.partition("=")[::2] for pair in source.split(",")]
        elif path.suffix.lower() in {".yaml", ".yml", ".json"}:
            problems: list[Finding] = []
            documents = folders.read_mappings(path, Path(), problems)
            if problems:
                raise FindingsError(problems)
            pairs += [pair for document in documents for pair in document.items()]
        else:
            columns = sheets.read(path, _MAP_LAYOUT)
            pairs += zip(columns["old"].cells, columns["new"].cells, strict=True)
    renames: dict[str, str] = {}
    for old, new in pairs:
        if not isinstance(new, str) or not new.strip():
            raise OsdcError(f"--label-map gives {old!r} no new label")
        target = new.strip().lower()
        if (earlier := renames.setdefault(old.strip().lower(), target)) != target:
            raise OsdcError(f"--label-map renames {old} to both {earlier} and {target}; keep one")
    return renames
