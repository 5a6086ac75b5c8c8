"""What a plan says."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple

from osdc.agents.compactor.memory import Memory
from osdc.model.kube.resources import Resources

# JSON and Event reasons call these two by other names.
TAINT: Final = "close"
UNTAINT: Final = "reopen"
Action = Literal["close", "reopen", "reserve", "release", "keep"]
Cause = Literal[
    "surplus",
    "burst",
    "needed",
    "exempt",
    "spare",
    "fit",
    "rate",
    "fleet-cooldown",
    "taint-cooldown",
    "interval",
    "guard",
    "reservation",
    "unmanaged",
    "shutdown",
]


class Decision(NamedTuple):
    node: str
    action: Action
    cause: Cause
    reason: str

    @property
    def verb(self) -> str:
        return {TAINT: "taint", UNTAINT: "untaint"}.get(self.action, self.action)

    @property
    def done(self) -> str:
        return f"{self.verb.removesuffix('e')}ed"


class FleetReport(NamedTuple):
    """A fleet as it is once the plan has been carried out."""

    fleet: str
    nodes: int
    closed: int
    """The tainted nodes."""
    workload_pods: int
    demand: int
    peak: int
    surplus: int
    spare: int
    spare_required: int
    cooldown_remaining_seconds: float


class Plan(NamedTuple):
    decisions: Sequence[Decision]
    """The changes to make, with every taint after every untaint."""
    memory: Memory
    kept: Sequence[Decision] = ()
    """The nodes that were passed over, and why."""
    fleets: Sequence[FleetReport] = ()
    phantoms: Mapping[str, Sequence[Resources]] = {}
    """Per node, the pending pods that count as its load."""
    compatible_pending: int = 0
    """Pending pods that match and fit some tainted node."""
