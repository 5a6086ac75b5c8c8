"""Add and rename keys in a YAML file without touching a byte of the rest, comments included."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from osdc.config import keys
from osdc.model import yaml_text
from osdc.model.yaml_loader import SafeLoader


def _entry(mapping: Any, key: str) -> tuple[Any, Any] | None:
    """Return the nodes of a key and its value, also through `<<`."""
    entries = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    for name, value in entries:
        if name.value == key:
            return name, value
    for merged in (value for name, value in entries if name.value == "<<"):
        for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            if found := _entry(other, key):
                return found
    return None


def _nested(path: Sequence[str], value: Any) -> dict[str, Any]:
    return {path[0]: _nested(path[1:], value) if len(path) > 1 else value}


def _block(entries: dict[str, Any], indent: int) -> list[str]:
    return [" " * indent + line for line in yaml_text.dump(entries).splitlines()]


def _add_to(lines: list[str], mapping: Any, entries: dict[str, Any]) -> None:
    if mapping.flow_style:
        row, column = mapping.start_mark.line, mapping.start_mark.column
        while (brace := lines[row].find("{", column)) < 0:  # An anchor may stand a line above.
            row, column = row + 1, 0
        added = json.dumps(entries)[1:-1] + (", " if mapping.value else "")
        lines[row] = lines[row][: brace + 1] + added + lines[row][brace + 1 :]
        return
    first = mapping.value[0][0].start_mark
    row = first.line
    while row and lines[row - 1].lstrip().startswith("#"):  # These belong to the first key.
        row -= 1
    lines[row:row] = _block(entries, first.column)


def _fill(lines: list[str], holder: Any, entry: tuple[Any, Any], value: Any) -> None:
    """Give a value to a key that has none, or `null`."""
    name, null = entry
    row, start, end = null.start_mark.line, null.start_mark.column, null.end_mark.column
    before, after = lines[row][:start].rstrip(), lines[row][end:]
    if isinstance(value, dict) and not holder.flow_style:
        lines[row : row + 1] = [before + after, *_block(value, name.start_mark.column + 2)]
    else:
        lines[row] = f"{before} {json.dumps(value)}{after}"


def set_aside(text: str, line: int, key: str) -> str:
    """Return the text with the key on that line renamed to one that nothing reads."""
    lines = text.split("\n")
    written = rf"""(^[\s-]*["']?|[{{,]\s*["']?)(?={re.escape(key)}["']?\s*:)"""
    if not key.startswith(keys.FREE_PREFIX):
        lines[line - 1] = re.sub(written, rf"\1{keys.FREE_PREFIX}", lines[line - 1], count=1)
    return "\n".join(lines)


def set_default(text: str, path: Sequence[str], value: Any) -> str:
    """Return the text with the value at `path`, unless something is there already."""
    node = next(d for d in yaml.compose_all(text, SafeLoader) if isinstance(d, yaml.MappingNode))
    lines = text.split("\n")
    for depth, key in enumerate(path):
        entry, rest = _entry(node, key), path[depth + 1 :]
        if entry is None:
            _add_to(lines, node, _nested(path[depth:], value))
        elif entry[1].tag.endswith(":null"):
            _fill(lines, node, entry, _nested(rest, value) if rest else value)
        elif isinstance(entry[1], yaml.MappingNode):
            node = entry[1]
            continue
        break
    return "\n".join(lines)
