"""Health and readiness, which only a successful cycle renews."""

import time


class Health:
    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._succeeded_at: float | None = None
        self._began_at = time.monotonic()
        self._failure = "starting"

    def succeed(self) -> None:
        self._succeeded_at = time.monotonic()
        self._failure = ""

    def fail(self, why: str) -> None:
        self._failure = why

    def why_unhealthy(self) -> str:
        silence = time.monotonic() - (self._succeeded_at or self._began_at)
        if self._succeeded_at is not None and silence <= self._limit_seconds:
            return ""
        return f"no cycle has succeeded for {silence:.0f} s: {self._failure or 'one is stuck'}"

    def why_unready(self) -> str:
        """One failed cycle is enough to be unready, but not to be unhealthy."""
        return self._failure or self.why_unhealthy()
