"""YAML to `SourceMap`s. Works on libyaml's events, so a bomb is refused before it is built."""

from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from osdc.config.source import SourceList, SourceMap
from osdc.config.yaml_errors import MAX_DEPTH, explained, invalid, too_deep
from osdc.model import wording
from osdc.model.findings import Finding, Origin
from osdc.model.yaml_loader import NULLS, SafeLoader

MAX_ALIASED_VALUES = 200_000

_CHARACTERS_PER_VALUE = 64
_STANDARD_TAG = "tag:yaml.org,2002:"
_STANDARD_TYPES = {"str", "int", "float", "bool", "null", "map", "seq", "merge"}


class _Value(NamedTuple):
    content: Any
    origin: Origin
    size: int = 1
    depth: int = 0


class _Builder:
    def __init__(self, text: str, file: str, problems: list[Finding]) -> None:
        self._next: Callable[[], Any] = SafeLoader(text).get_event
        self._file = file
        self._problems = problems
        self._anchors: dict[str, _Value] = {}
        self._aliased = 0
        self._place: list[tuple[SourceMap, str]] = []
        self._holders: dict[str, list[tuple[SourceMap, str]]] = {}

    def documents(self) -> list[tuple[Any, Origin]]:
        found = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(self._next(), 0)
                if value.content is not None:
                    found.append((value.content, value.origin))
        return found

    def _value(self, event: Any, depth: int) -> _Value:
        origin = Origin(self._file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), origin, depth)
        if event.tag and event.tag.removeprefix(_STANDARD_TAG) not in _STANDARD_TYPES:
            raise invalid(origin, f"the YAML tag {event.tag} is not supported", "remove the tag")
        if isinstance(event, yaml.ScalarEvent):
            null = event.value in NULLS and (
                event.implicit[0] or event.tag == f"{_STANDARD_TAG}null"
            )
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            value = _Value(None if null else event.value, origin, size)
        else:
            _limit_depth(depth + 1, origin)
            build = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._sequence
            value = build(origin, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
            self._holders[event.anchor] = self._place.copy()
        return value

    def _alias(self, anchor: str, origin: Origin, depth: int) -> _Value:
        value = self._anchors.get(anchor)
        if value is None:
            message = f"the alias *{anchor} has no finished anchor before it"
            raise invalid(origin, message, f"define &{anchor} earlier, or quote the value")
        self._aliased += value.size
        if self._aliased > MAX_ALIASED_VALUES:
            message = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
            raise invalid(origin, message, "use fewer aliases of aliases")
        _limit_depth(depth + value.depth, origin)
        for entries, key in self._holders[anchor]:
            if not any(entries is e and key == k for e, k in self._place):
                entries.lenders |= {key}
        return value._replace(origin=origin)

    def _sequence(self, origin: Origin, depth: int) -> _Value:
        items = SourceList(origin)
        size, below = 1, 0
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            item = self._value(event, depth)
            items.append(item.content)
            items.origins.append(item.origin)
            size, below = size + item.size, max(below, item.depth)
        return _Value(items, origin, size, below + 1)

    def _mapping(self, origin: Origin, depth: int) -> _Value:
        entries = SourceMap(origin)
        merged, repeats = [], []
        size, below = 1, 0
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._value(event, depth)
            if isinstance(key.content, SourceMap):
                message = "osdc fills in no `{{ }}` template, and a key must be text"
                raise invalid(key.origin, message, "write the value itself")
            if not isinstance(key.content, str):
                raise invalid(key.origin, "a key must be text", "write `key: value`")
            self._place.append((entries, key.content))
            item = self._value(self._next(), depth)
            self._place.pop()
            size, below = size + item.size, max(below, item.depth)
            if key.content == "<<":
                merged.append(item)
            elif key.content in entries:
                repeats.append(key)
            else:
                entries.put(key.content, item.content, key.origin)
        if repeats:
            self._problems.append(_repeated(repeats, entries))
        for item in merged:
            _merge(entries, item)
        return _Value(entries, origin, size, below + 1)


def _limit_depth(depth: int, origin: Origin) -> None:
    if depth > MAX_DEPTH:
        raise too_deep(origin)


def _repeated(keys: list[_Value], entries: SourceMap) -> Finding:
    """Several keys repeat at once where two mappings have run together."""
    name, origin = keys[0].content, keys[0].origin
    first, names = entries.origins[name].line, dict.fromkeys(key.content[:80] for key in keys)
    message, fix = f"{name} is given twice, here and on line {first}", "keep one"
    if len(names) > 1:
        message = f"{wording.listing(names)} are given twice, from here and from line {first}"
        fix = "for a new entry, restore its `- ` or outdent its heading; else keep one of each"
    elif isinstance(entries[name], SourceMap):
        is_definition = "/defs/" in origin.file and len(entries) == 1
        fix = "put a line `---` above it" if is_definition else "merge the two, or rename one"
    return Finding("repeated-key", "error", message, fix, origin, subject=name)


def _merge(entries: SourceMap, merged: _Value) -> None:
    for other in merged.content if isinstance(merged.content, list) else [merged.content]:
        if not isinstance(other, SourceMap):
            raise invalid(merged.origin, "`<<` merges mappings only", "write `<<: *anchor`")
        for key, value in other.items():
            if key not in entries:
                entries.put(key, value, other.origins[key])


def parse_documents(text: str, file: str, problems: list[Finding]) -> list[tuple[Any, Origin]]:
    """Return the documents that are not empty.

    Repeated keys go to `problems`. A file that cannot be parsed raises FindingsError.
    """
    try:
        return _Builder(text, file, problems).documents()
    except yaml.YAMLError as error:
        raise explained(error, text, file) from error
