"""Keys that a model does not know: what was meant, or where they belong."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from osdc.config.source import SourceMap
from osdc.model import wording
from osdc.model.findings import Finding, Origin

FREE_PREFIX = "x-"
"""Starts a key that nothing reads, as a place to keep YAML anchors."""

_MOST_SLIPS = 10


def only_lends(key: str, top: SourceMap, known: Iterable[str]) -> bool:
    """Tell a key at the top of a file that is there for its anchors from a misspelt one."""
    return key in top.lenders and (key[:1] in "._" or not wording.closest(key[:80], known))


def unknown_key(key: str, origin: Origin, fix: str) -> Finding:
    return Finding("unknown-key", "error", f"unknown key {key[:80]}", fix, origin, subject=key[:80])


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the models that a field's type holds, through unions and lists."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def _home(model: type[BaseModel], keys: list[str]) -> str | None:
    """Return the field whose own keys these all are."""
    for name, field in model.__pydantic_fields__.items():
        for nested in models_in(field.annotation):
            if all(key in nested.__pydantic_fields__ for key in keys):
                return name
    return None


def _together(keys: list[str], data: SourceMap, cause: str, fix: str) -> Finding:
    message = f"{wording.listing(key[:80] for key in keys)}: {cause}"
    return Finding("unknown-key", "error", message, fix, data.origins[keys[0]], subject=keys[0])


def misplaced(keys: list[str], data: SourceMap, home: str) -> Finding:
    fix = f"move {'it' if len(keys) == 1 else 'them'} under `{home}:`, indented"
    return _together(keys, data, "no such key at this level", fix)


def explain(
    model: type[BaseModel], data: SourceMap, unknown: list[str], problems: list[Finding]
) -> Mapping[str, str]:
    """Report the unknown keys, and return those that are likely slips by the field meant."""
    fields = model.__pydantic_fields__
    if home := _home(model, unknown):
        problems.append(misplaced(unknown, data, home))
        return {}
    if len(unknown) > _MOST_SLIPS:
        fix = f"check the indentation; the keys here are {wording.listing(fields, most=20)}"
        problems.append(_together(unknown, data, "unknown keys", fix))
        return {}
    unset = [name for name in fields if name not in data or name in data.inherited]
    missing = [name for name in unset if fields[name].is_required() and name not in data]
    slips = {}
    for key in unknown:
        meant = wording.closest(key[:80], unset)
        if meant is None and len(unknown) == len(missing) == 1:
            meant = missing[0]
        if meant:
            slips[meant] = key
        fix = f"did you mean {meant}?" if meant else _no_match(key, data, list(fields))
        problems.append(unknown_key(key, data.origins[key], fix))
    return slips


def _no_match(key: str, data: SourceMap, known: list[str]) -> str:
    if twin := wording.closest(key[:80], known):
        return f"remove it; {twin} is already set on line {data.origins[twin].line}"
    return f"remove it or check its indentation; the keys here are {wording.listing(known, 20)}"
