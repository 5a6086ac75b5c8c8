"""What one plan hands to the next: peaks of demand and the starts of cooldowns."""

import msgspec

from osdc.agents.compactor.settings import Settings

Peaks = tuple[tuple[float, int], ...]
"""Times and node counts. Each count is below the one before, so the first is the peak."""


class Memory(msgspec.Struct, frozen=True):
    peaks: dict[str, Peaks] = {}
    """Per fleet."""
    burst_at: dict[str, float] = {}
    """Per fleet."""
    tainted_at: dict[str, float] = msgspec.field(default_factory=dict, name="closed_at")
    """Per node."""

    def current(self, settings: Settings, now: float) -> "Memory":
        """Return a copy without what has run out. A time ahead of our clock counts as now."""

        def within(times: dict[str, float], span: float) -> dict[str, float]:
            return {name: min(at, now) for name, at in times.items() if now - min(at, now) < span}

        peaks = {
            fleet: tuple(
                (min(at, now), nodes)
                for at, nodes in samples
                if now - min(at, now) < settings.peak_window_seconds
            )
            for fleet, samples in self.peaks.items()
        }
        return Memory(
            {fleet: samples for fleet, samples in peaks.items() if samples},
            within(self.burst_at, settings.fleet_cooldown_seconds),
            within(self.tainted_at, settings.taint_cooldown_seconds),
        )


def with_demand(peaks: Peaks, demand: int, now: float) -> Peaks:
    return (*(sample for sample in peaks if sample[1] > demand), (now, demand))
