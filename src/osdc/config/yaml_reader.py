"""YAML to `SourceMap`s. Works on libyaml's events, so a bomb is refused before it is built."""

from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from osdc.config.source import SourceList, SourceMap
from osdc.model.findings import Finding, FindingsError, Origin

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 200_000

_CHARACTERS_PER_VALUE = 64
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAG = "tag:yaml.org,2002:"
_STANDARD_TYPES = {"str", "int", "float", "bool", "null", "map", "seq", "merge"}


class _Value(NamedTuple):
    content: Any
    origin: Origin
    size: int = 1
    depth: int = 0


def _invalid(origin: Origin, message: str, fix: str) -> FindingsError:
    return FindingsError([Finding("invalid-yaml", "error", message, fix, origin)])


class _Builder:
    def __init__(self, text: str, file: str, problems: list[Finding]) -> None:
        self._next: Callable[[], Any] = _Parser(text).get_event
        self._file = file
        self._problems = problems
        self._anchors: dict[str, _Value] = {}
        self._aliased = 0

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
            raise _invalid(origin, f"the YAML tag {event.tag} is not supported", "remove the tag")
        if isinstance(event, yaml.ScalarEvent):
            null = event.value in _NULLS and (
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
        return value

    def _alias(self, anchor: str, origin: Origin, depth: int) -> _Value:
        value = self._anchors.get(anchor)
        if value is None:
            message = f"the alias *{anchor} has no finished anchor before it"
            raise _invalid(origin, message, f"define &{anchor} earlier, or quote the value")
        self._aliased += value.size
        if self._aliased > MAX_ALIASED_VALUES:
            message = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
            raise _invalid(origin, message, "use fewer aliases of aliases")
        _limit_depth(depth + value.depth, origin)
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
        merged = []
        size, below = 1, 0
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._value(event, depth)
            item = self._value(self._next(), depth)
            size, below = size + item.size, max(below, item.depth)
            if not isinstance(key.content, str):
                raise _invalid(key.origin, "a key must be text", "write `key: value`")
            if key.content == "<<":
                merged.append(item)
                continue
            if key.content in entries:
                self._problems.append(_repeated(key, entries.origins[key.content]))
            entries.put(key.content, item.content, key.origin)
        for item in merged:
            _merge(entries, item)
        return _Value(entries, origin, size, below + 1)


def _limit_depth(depth: int, origin: Origin) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(origin)


def _too_deep(origin: Origin) -> FindingsError:
    return _invalid(origin, f"nesting is deeper than {MAX_DEPTH} levels", "flatten the file")


def _repeated(key: _Value, first: Origin) -> Finding:
    message = f"{key.content} is given twice, here and on line {first.line}"
    return Finding("repeated-key", "error", message, "keep one", key.origin, subject=key.content)


def _merge(entries: SourceMap, merged: _Value) -> None:
    for other in merged.content if isinstance(merged.content, list) else [merged.content]:
        if not isinstance(other, SourceMap):
            raise _invalid(merged.origin, "`<<` merges mappings only", "write `<<: *anchor`")
        for key, value in other.items():
            if key not in entries:
                entries.put(key, value, other.origins[key])


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> FindingsError:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.encode().count(b"\n", 0, error.position) + 1
        return _invalid(Origin(file, line), "the file holds a control character", "remove it")
    lines = text.split("\n")
    marks = [getattr(error, name, None) for name in ("problem_mark", "context_mark")]
    numbers = [min(mark.line, len(lines) - 1) for mark in marks if mark] or [0]
    for number in numbers:
        written = lines[number]
        origin = Origin(file, number + 1)
        if "\t" in written[: len(written) - len(written.lstrip(" \t-"))]:
            return _invalid(origin, "the line is indented with a tab", "indent with spaces")
        if written.startswith("```"):
            return _invalid(origin, "the file holds a Markdown fence", "remove the ``` lines")
        if written.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            return _invalid(origin, "the file holds a merge conflict", "resolve the conflict")
    cause = " ".join(filter(None, (getattr(error, part, "") for part in ("problem", "context"))))
    if "nesting depth" in cause:  # The scanner reads ahead, so its own limit can come first.
        return _too_deep(Origin(file, numbers[0] + 1))
    fix = "check the indentation, quotes and brackets here and on the line before"
    return _invalid(Origin(file, numbers[0] + 1), f"not valid YAML: {cause}", fix)


def parse_documents(text: str, file: str, problems: list[Finding]) -> list[tuple[Any, Origin]]:
    """Return the documents that are not empty.

    Repeated keys go to `problems`. A file that cannot be parsed raises FindingsError.
    """
    try:
        return _Builder(text, file, problems).documents()
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from error
