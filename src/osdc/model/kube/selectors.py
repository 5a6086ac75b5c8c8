"""Node selectors and required node affinity."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, expression: Mapping[str, Any]) -> "Requirement":
        return cls(expression["key"], expression["operator"], tuple(expression.get("values") or ()))

    def to_manifest(self) -> dict[str, Any]:
        values = {"values": list(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}

    def met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                return _compares(value, self.operator, self.values[0])
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {', '.join(self.values)}".rstrip()


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def first_unmet(
    requirements: Iterable[Requirement], labels: Mapping[str, str]
) -> Requirement | None:
    for requirement in requirements:
        if not requirement.met_by(labels):
            return requirement
    return None


def equal_to(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    """Turn a `nodeSelector` into requirements."""
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


class Term(NamedTuple):
    """One alternative of a required node affinity. An empty term matches no node."""

    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, term: Mapping[str, Any]) -> "Term":
        return cls(
            tuple(map(Requirement.parse, term.get("matchExpressions") or ())),
            tuple(map(Requirement.parse, term.get("matchFields") or ())),
        )

    def unmet(self, node_name: str, labels: Mapping[str, str]) -> Requirement | None:
        if not self.expressions and not self.fields:
            return Requirement("an empty affinity term", "")
        return first_unmet(self.expressions, labels) or first_unmet(
            self.fields, {"metadata.name": node_name}
        )
