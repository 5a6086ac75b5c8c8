"""Parsed YAML that remembers where each value stands."""

from collections.abc import Iterable
from typing import Any

from osdc.model.findings import Origin

KeyPath = Iterable[str | int]


class SourceMap(dict[str, Any]):
    """A mapping. Scalars stay text, so `1.30` keeps its digits until a setting gives it a type."""

    __slots__ = ("inherited", "lenders", "origin", "origins")

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin = origin
        self.origins: dict[str, Origin] = {}
        self.inherited: set[str] = set()
        """The keys that came from `defaults`."""
        self.lenders: frozenset[str] = frozenset()
        """The keys that hold an anchor which is used elsewhere."""

    def put(self, key: str, value: Any, origin: Origin, *, inherited: bool = False) -> None:
        self[key] = value
        self.origins[key] = origin
        if inherited:
            self.inherited.add(key)
        else:
            self.inherited.discard(key)

    def without(self, keys: Iterable[str]) -> "SourceMap":
        dropped = set(keys)
        rest = SourceMap(self.origin)
        for key, value in self.items():
            if key not in dropped:
                rest.put(key, value, self.origins[key], inherited=key in self.inherited)
        return rest


class SourceList(list[Any]):
    __slots__ = ("origin", "origins")

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin = origin
        self.origins: list[Origin] = []


def locate(source: SourceMap, path: KeyPath) -> tuple[Origin, bool]:
    """Return the line of a value and True, or that of its nearest written parent and False."""
    value: Any = source
    origin = source.origin
    for step in path:
        in_map = isinstance(value, SourceMap) and step in value
        in_list = isinstance(value, SourceList) and step in range(len(value))
        if not (in_map or in_list):
            return origin, False
        origin, value = value.origins[step], value[step]
    return origin, value is not None


def is_inherited(source: SourceMap, path: KeyPath) -> bool:
    value: Any = source
    for step in path:
        if not isinstance(value, SourceMap):
            break
        if step in value.inherited:
            return True
        value = value.get(str(step))
    return False
