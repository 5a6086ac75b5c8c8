"""The compactor's settings, and the `COMPACTOR_*` variables that carry them."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from osdc.model import names, wording
from osdc.model.errors import OsdcError
from osdc.model.kube.workloads import Workload

PREFIX = "COMPACTOR_"

_LARGEST = 2**31
_LABEL_KEY = re.compile(
    r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII
)
_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)


def _read_as(
    parse: Callable[[str], Any], valid: Callable[[Any], object], expected: str
) -> Callable[..., Any]:
    def setting(default: object, variable: str = "") -> Any:
        rule = {"parse": parse, "valid": valid, "expected": expected, "variable": variable}
        return field(default=default, metadata=rule)

    return setting


_count = _read_as(int, lambda n: 0 <= n < _LARGEST, "a whole number, 0 or more")
_span = _read_as(float, lambda n: 0 <= n < _LARGEST, "a number, 0 or more")
_positive = _read_as(float, lambda n: 0 < n < _LARGEST, "a number above 0")
_share = _read_as(float, lambda n: 0 <= n <= 1, "a number from 0 to 1")
_switch = _read_as(lambda text: _SWITCH[text.lower()], lambda _: True, "true or false")
_key = _read_as(str, _LABEL_KEY.fullmatch, "a key such as acme.io/name")
_host = _read_as(str, re.compile(r"[\w.:%-]+").fullmatch, "an address such as 127.0.0.1 or ::")
_port = _read_as(int, lambda n: 0 <= n < 2**16, "a port from 0 to 65535")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Named as under `node_compactor` in `clusters.yaml`, where each one is described."""

    interval_seconds: float = _positive(20, "INTERVAL")
    max_uptime_hours: float = _positive(48)
    min_nodes: int = _count(1)
    min_node_age_seconds: float = _span(900, "MIN_NODE_AGE")
    dry_run: bool = _switch(False)
    capacity_reservation_nodes: int = _count(0)
    nodepool_label: str = _key(names.COMPACTED)
    taint_key: str = _key(names.COMPACTOR_TAINT)
    taint_cooldown_seconds: float = _span(300, "TAINT_COOLDOWN")
    fleet_cooldown_seconds: float = _span(900, "FLEET_COOLDOWN")
    taint_rate: float = _share(0.3)
    spare_capacity_nodes: int = _count(3)
    spare_capacity_ratio: float = _share(0.15)
    spare_capacity_threshold: float = _share(0.4)
    peak_window_seconds: float = _span(1800)
    pending_pod_min_age_seconds: float = _span(0)
    pending_pod_max_age_seconds: float = _positive(14400)
    metrics_host: str = _host("::")
    metrics_port: int = _port(8080)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        """Read the variables, or raise with every fault among them. Empty means unset."""
        values: dict[str, Any] = {}
        faults = []
        for variable, setting in VARIABLES.items():
            if not (text := environment.get(variable, "").strip()):
                continue
            try:
                value = setting.metadata["parse"](text)
            except (KeyError, ValueError):
                value = None
            if value is not None and setting.metadata["valid"](value):
                values[setting.name] = value
            else:
                expected = setting.metadata["expected"]
                faults.append(f"{variable} is {text[:80]!r}, but must be {expected}")
        settings = cls(**values)
        if settings.pending_pod_min_age_seconds >= settings.pending_pod_max_age_seconds:
            faults.append(
                f"{PREFIX}PENDING_POD_MIN_AGE_SECONDS must be below "
                f"{PREFIX}PENDING_POD_MAX_AGE_SECONDS"
            )
        if faults:
            raise OsdcError("\n".join(faults))
        return settings

    def to_environment(self) -> dict[str, str]:
        return {variable: self.text(setting.name) for variable, setting in VARIABLES.items()}

    def text(self, name: str) -> str:
        value = getattr(self, name)
        if isinstance(value, str):
            return value
        return str(value).lower().removesuffix(".0")

    def spare_nodes_for(self, fleet_size: int) -> int:
        return max(self.spare_capacity_nodes, _share_of(fleet_size, self.spare_capacity_ratio))

    def taints_for(self, surplus: int) -> int:
        return max(1, _share_of(surplus, self.taint_rate))


VARIABLES = {PREFIX + (f.metadata["variable"] or f.name.upper()): f for f in fields(Settings)}


def _share_of(count: int, share: float) -> int:
    # In floating point 100 x 0.07 is just over 7, which would round up to 8.
    return math.ceil(round(count * share, 9))


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """Describe the variables that look like ours and are not."""
    return [
        f"{name} is not a setting; {wording.suggest(name, VARIABLES)}"
        for name in sorted(environment)
        if name.startswith(PREFIX) and name not in VARIABLES
    ]


def deployed_taint_key(deployment: Workload | None) -> str:
    """Return the key of the compactor that is deployed, which the project may no longer give."""
    variables = deployment.spec.template.variables() if deployment else {}
    variable = next(name for name, field in VARIABLES.items() if field.name == "taint_key")
    return variables.get(variable) or names.COMPACTOR_TAINT
