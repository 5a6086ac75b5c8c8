"""Taints and tolerations."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    @classmethod
    def parse(cls, taint: Mapping[str, Any]) -> "Taint":
        return cls(taint["key"], taint.get("value") or "", taint["effect"])

    def to_manifest(self) -> dict[str, str]:
        return {name: text for name, text in self._asdict().items() if text}

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    @classmethod
    def parse(cls, toleration: Mapping[str, Any]) -> "Toleration":
        return cls(
            toleration.get("key") or "",
            toleration.get("operator") or "Equal",
            toleration.get("value") or "",
            toleration.get("effect") or "",
        )

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and (self.operator == "Exists" or self.value == taint.value)
        )


EVERYTHING = Toleration(operator="Exists")


def first_untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """Return a taint that keeps a pod with these tolerations off the node."""
    if EVERYTHING in tolerations:
        return None
    for taint in taints:
        # The innermost loop of every fit; `any` with a generator takes twice as long.
        for toleration in tolerations:
            if toleration.tolerates(taint):
                break
        else:
            if taint.effect != "PreferNoSchedule":
                return taint
    return None
