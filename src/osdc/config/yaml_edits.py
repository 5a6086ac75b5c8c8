"""Change values in YAML text, and leave every other character as it is."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from osdc.config.keys import FREE_PREFIX
from osdc.model import yaml_text
from osdc.model.yaml_loader import NULLS, SafeLoader

_AS_SPACES = str.maketrans("\t\N{NO-BREAK SPACE}", "  ")
_FIRST_DASH = re.compile(r"(?<![^\r\n])([ \N{NO-BREAK SPACE}]*)-(?=\s)")


class NotEditable(Exception):
    """An edit here would also change what an alias or a `<<` brings in, or has no one place."""


def _children(node: Node) -> list[Node]:
    if isinstance(node, MappingNode):
        return [value for _, value in node.value]
    return list(node.value) if isinstance(node, SequenceNode) else []


def _child(mapping: Node, key: str) -> Node | None:
    pairs = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _inherited(mapping: Node, key: str) -> Node | None:
    """Return a key's value, also through `<<`."""
    merged = _child(mapping, "<<")
    sources = _children(merged) if isinstance(merged, SequenceNode) else [merged] if merged else []
    return _child(mapping, key) or next(filter(None, (_inherited(s, key) for s in sources)), None)


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _flow(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=2**20).strip()


class Editor:
    def __init__(self, text: str) -> None:
        # The parser does not count a byte order mark, and refuses tabs that a project may have.
        self._text = text.removeprefix("\ufeff")
        self._mark = text.removesuffix(self._text)
        self._newline = next((end for end in ("\r\n", "\n", "\r") if end in text), "\n")
        self._edits: list[tuple[int, int, str]] = []
        try:
            self._documents = list(yaml.compose_all(self._text.translate(_AS_SPACES), SafeLoader))
        except yaml.YAMLError as error:
            raise NotEditable(error) from error
        self._uses: Counter[Node] = Counter()
        stack = list(self._documents)
        while stack:
            node = stack.pop()
            self._uses[node] += 1
            if self._uses[node] == 1:
                stack += _children(node)

    def text(self) -> str:
        text = self._text
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2])[::-1]:
            text = text[:start] + new.replace("\n", self._newline) + text[end:]
        return self._mark + text

    def _unshared(self, nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            if self._uses[node] == 1:
                yield node
                yield from self._unshared(_children(node))

    def item(self, key: str, value: str, line: int) -> tuple[SequenceNode, MappingNode]:
        """Return the list item that has `key: value` on a line, after its list."""
        matches = []
        for parent in self._unshared(self._documents):
            for item in parent.value if isinstance(parent, SequenceNode) else ():
                found = _child(item, key) if self._uses[item] == 1 else None
                if found and found.value == value and found.start_mark.line + 1 == line:
                    assert isinstance(parent, SequenceNode)
                    matches.append((parent, item))
        if len(matches) != 1:
            raise NotEditable
        return matches[0]

    def update(self, values: Mapping[str, Any], mapping: Node | None = None) -> None:
        """Set scalars in a mapping, by default the first document. Inner mappings merge."""
        mapping = mapping or self._top()
        if not isinstance(mapping, MappingNode) or self._uses[mapping] > 1:
            raise NotEditable
        absent = {}
        for key, value in values.items():
            node = _child(mapping, key)
            if node is None:
                if isinstance(value, dict) and _inherited(mapping, key):
                    raise NotEditable
                absent[key] = value
            elif isinstance(node, ScalarNode) and node.value in NULLS and self._uses[node] == 1:
                self._fill(node, value)
            elif isinstance(value, dict):
                self.update(value, node)
            elif self._uses[node] > 1 or not isinstance(node, ScalarNode):
                raise NotEditable
            else:
                quote = node.style if node.style in {"'", '"'} else ""
                span = (node.start_mark.index, node.end_mark.index)
                self._edits.append((*span, f"{quote}{value}{quote}"))
        if absent:
            self._add_keys(mapping, absent)

    def set_default(self, path: Sequence[str], value: Any) -> None:
        """Put a value at `path` unless one is there, even in a mapping that aliases share."""
        mapping = self._top()
        for depth, key in enumerate(path):
            node = _inherited(mapping, key)
            if node is None:
                self._add_keys(mapping, _nested(path[depth:], value))
            elif node.tag.endswith(":null"):
                self._fill(node, _nested(path[depth + 1 :], value))
            if not isinstance(node, MappingNode):
                return
            mapping = node

    def _top(self) -> MappingNode:
        return next(node for node in self._documents if isinstance(node, MappingNode))

    def _fill(self, null: Node, value: Any) -> None:
        written = " " * (not null.value) + _flow([value])[1:-1]
        self._edits.append((null.start_mark.index, null.end_mark.index, written))

    def _add_keys(self, mapping: MappingNode, values: dict[str, Any]) -> None:
        if mapping.flow_style:
            brace = self._text.index("{", mapping.start_mark.index)
            self._insert(brace + 1, _flow(values)[1:-1] + ", " * bool(mapping.value))
            return
        first = mapping.value[0][0].start_mark
        indent = "\n" + " " * first.column
        lines = yaml_text.dump(values).splitlines()
        last: Node = mapping
        while self._uses[last] == 1 and _children(last) and not getattr(last, "flow_style", False):
            last = _children(last)[-1]
        # Keys go last, so that a comment stays above its key. An alias does not know its place.
        if self._uses[last] > 1:
            self._insert(first.index, indent.join(lines) + indent)
        else:
            end = len(self._text[: last.end_mark.index].rstrip())
            rest_of_line = re.split("[\r\n]", self._text[end:], maxsplit=1)[0]
            self._insert(end + len(rest_of_line), indent + indent.join(lines))

    def prepend(self, sequence: SequenceNode, items: Sequence[dict[str, Any]]) -> None:
        start = sequence.start_mark.index
        if sequence.flow_style:
            self._insert(self._text.index("[", start) + 1, f"{_flow(list(items))[1:-1]}, ")
        else:
            dash, indent = start, " " * sequence.start_mark.column
            # A list with an anchor starts at that.
            if self._text[start] != "-" and (first := _FIRST_DASH.search(self._text, start)):
                dash, indent = first.end() - 1, " " * len(first[1])
            # A comment right above the first item stays with that item.
            above = re.search(
                rf"(?<=[\r\n]{indent})(?:#[^\r\n]*[\r\n]+{indent})+\Z", self._text[:dash]
            )
            dash = above.start() if above else dash
            self._insert(dash, yaml_text.dump(list(items)).replace("\n", "\n" + indent))

    def _insert(self, index: int, text: str) -> None:
        self._edits.append((index, index, text))


def set_default(text: str, path: Sequence[str], value: Any) -> str:
    editor = Editor(text)
    editor.set_default(path, value)
    return editor.text()


def set_aside(text: str, line: int, key: str) -> str:
    """Return the text with the key on that line renamed to one that nothing reads."""
    lines = text.split("\n")
    written = rf"""(^[\s-]*["']?|[{{,]\s*["']?)(?={re.escape(key)}["']?\s*:)"""
    if not key.startswith(FREE_PREFIX):
        lines[line - 1] = re.sub(written, rf"\1{FREE_PREFIX}", lines[line - 1], count=1)
    return "\n".join(lines)
