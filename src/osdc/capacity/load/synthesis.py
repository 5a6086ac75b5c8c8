"""Make up jobs from counts per runner, a day at a time, so that memory does not grow with days."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from osdc.model import wording

DAY = 86_400
RHYTHM = 0.5
"""Noon has this much more than the mean rate of bursts, and midnight this much less."""
BURST_SECONDS = 300
DURATION_SIGMA = 0.8
LONGEST_JOB = 6 * 3600

_FIT_STEPS = 18
_SHORTEST_SCALE = 1e-3
_HOURS = np.linspace(0, 1, 24 * 12 + 1)
_SHARE_BY_THEN = _HOURS - RHYTHM * np.sin(2 * np.pi * _HOURS) / (2 * np.pi)

Floats = NDArray[np.float64]
Counts = Mapping[str, tuple[int, int]]
"""Per label, its peak and its jobs in 30 days."""


def assumptions(counts: Counts, job_minutes: float) -> list[str]:
    return [
        "Jobs are made up from counts: each day has a thirtieth of a runner's jobs, and reaches "
        "its peak if it has that many, so every day is a busy one.",
        f"They come in bursts of {BURST_SECONDS // 60} minutes, {1 + RHYTHM:g} times as often as "
        f"the mean at noon UTC and {1 - RHYTHM:g} times at midnight. The bursts' size is fitted "
        "to the peak.",
        f"Durations are log-normal with a mean of {job_minutes:g} minutes (sigma "
        f"{DURATION_SIGMA}, at most {LONGEST_JOB // 3600} hours), and shorter for a runner whose "
        "peak is too low for that.",
        *_misfits(counts, job_minutes),
    ]


def _misfits(counts: Counts, job_minutes: float) -> Iterator[str]:
    """Name the runners whose peak and jobs do not go together, as one of them may be wrong."""
    crowded, sparse = [], []
    for label, (peak, jobs_30d) in sorted(counts.items()):
        jobs_a_minute_at_noon = jobs_30d / 30 * (1 + RHYTHM) * 60 / DAY
        if jobs_a_minute_at_noon * job_minutes > peak:
            crowded.append(f"{label} (to {peak / jobs_a_minute_at_noon:.1f} minutes or less)")
        elif round(jobs_30d / 30) < peak:
            sparse.append(f"{label} ({round(jobs_30d / 30):,} of {peak:,})")
    if crowded:
        yield f"The peak shortens the jobs of {wording.listing(crowded)}."
    if sparse:
        yield f"A day has too few jobs for the peak of {wording.listing(sparse)}."


def jobs(
    counts: Counts, job_minutes: float, days: float, seed: int
) -> Iterator[tuple[float, str, float]]:
    """Yield jobs in order. A runner's jobs do not depend on which others the load has."""
    labels = sorted(counts)
    streams = [_days(label, counts[label], job_minutes * 60, seed) for label in labels]
    for day in range(math.ceil(days) if labels else 0):
        starts, lengths = zip(*map(next, streams), strict=True)
        owners = np.repeat(np.arange(len(labels)), [len(part) for part in starts])
        queued = np.concatenate(starts) + day * DAY
        order = np.argsort(queued, kind="stable")
        order = order[queued[order] < days * DAY]
        yield from zip(
            queued[order].tolist(),
            [labels[owner] for owner in owners[order].tolist()],
            np.concatenate(lengths)[order].tolist(),
            strict=True,
        )


def _days(
    label: str, count: tuple[int, int], mean: float, seed: int
) -> Iterator[tuple[Floats, Floats]]:
    random = np.random.default_rng([seed, zlib.crc32(label.encode())])
    owed, (peak, jobs_30d) = random.random(), count
    overnight: Floats = np.empty(0)
    while True:
        number, owed = divmod(owed + jobs_30d / 30, 1)
        starts, lengths = _day(random, int(number), peak, mean, overnight)
        yield starts, lengths
        ends = starts + lengths
        overnight = ends[ends > DAY] - DAY


def _day(
    random: np.random.Generator, number: int, peak: int, mean: float, overnight: Floats
) -> tuple[Floats, Floats]:
    """Return a day's queue times and durations. `overnight` has the ends of yesterday's jobs."""
    if not number:
        return np.empty(0), np.empty(0)
    burst_times = np.interp(random.random(number), _SHARE_BY_THEN, _HOURS) * (DAY - BURST_SECONDS)
    burst_ends = np.cumsum(random.exponential(size=number))
    delays = random.random(number) * BURST_SECONDS
    mu = math.log(mean) - DURATION_SIGMA**2 / 2
    lengths = np.minimum(random.lognormal(mu, DURATION_SIGMA, number), max(LONGEST_JOB, 4 * mean))
    ranks = np.arange(number)

    def queued(burst_size: float) -> Floats:
        starts: Floats = burst_times[np.searchsorted(burst_ends, ranks / burst_size) % number]
        return starts + delays

    def peak_of(starts: Floats, scale: float = 1) -> int:
        ends = np.sort(np.concatenate([overnight, starts + lengths * scale]))
        ended = np.searchsorted(ends, np.sort(starts), side="right")
        return int((len(overnight) + ranks + 1 - ended).max())

    steady = queued(1)
    if peak_of(steady) > peak:
        return steady, lengths * _fit(lambda s: peak_of(steady, s), peak, _SHORTEST_SCALE, 1)
    return queued(_fit(lambda size: peak_of(queued(size)), peak, 1, number * 100)), lengths


def _fit(peak_at: Callable[[float], int], wanted: int, low: float, high: float) -> float:
    """Bisect on a log scale. The peak rises only roughly, so the nearest miss is kept."""
    best = (math.inf, low)
    for _ in range(_FIT_STEPS):
        middle = math.sqrt(low * high)
        miss = peak_at(middle) - wanted
        best = min(best, (abs(miss), middle))
        if not miss:
            break
        low, high = (middle, high) if miss < 0 else (low, middle)
    return best[1]
