"""Disruption budgets: how many of a pool's nodes Karpenter may take away at once."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from osdc.model import cron
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest

Reason = Literal["Empty", "Drifted", "Underutilized"]

DEFAULT = "10%"
_NODES = re.compile(r"\d+%?", re.ASCII)


class Budget(NamedTuple):
    nodes: str = DEFAULT
    """A count, or a percentage of the pool's nodes."""
    reasons: tuple[str, ...] | None = None
    """None stands for every reason."""
    schedule: str = ""
    duration: float = 0

    @classmethod
    def parse(cls, budget: Manifest) -> "Budget":
        nodes, reasons = budget.get("nodes", DEFAULT), budget.get("reasons")
        if not _NODES.fullmatch(nodes):
            raise ValueError(f"{nodes[:60]!r} is not a budget such as 3 or 20%")
        duration = times.parse_duration(budget.get("duration", "0s"))
        covered = None if reasons is None else tuple(reasons)
        return cls(nodes, covered, budget.get("schedule", ""), duration)

    @property
    def is_percentage(self) -> bool:
        return self.nodes.endswith("%")

    @property
    def number(self) -> int:
        return int(self.nodes.removesuffix("%"))

    def allows(self, nodes: int) -> int:
        """Percentages round up."""
        return math.ceil(nodes * self.number / 100) if self.is_percentage else self.number

    def is_active(self, now: float | None) -> bool:
        """Without a time, tell whether it always is. Raises ValueError for a bad schedule."""
        if not self.schedule:
            return True
        return now is not None and now - cron.last_firing(self.schedule, now) < self.duration


def in_force(budgets: Iterable[Budget], reason: Reason, now: float | None = None) -> list[Budget]:
    """Return those that hold at a time, or at all times."""
    return [b for b in budgets if b.is_active(now) and (b.reasons is None or reason in b.reasons)]


def allowed(budgets: Iterable[Budget], reason: Reason, nodes: int, now: float | None = None) -> int:
    """Return how many of `nodes` may be leaving at once. The smallest budget holds."""
    try:
        return min([nodes, *(budget.allows(nodes) for budget in in_force(budgets, reason, now))])
    except ValueError:
        return 0  # Karpenter disrupts nothing in a pool with a schedule that it cannot read.
