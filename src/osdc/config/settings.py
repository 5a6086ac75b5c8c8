"""The base of every settings model, and validation that reports all problems together."""

from typing import Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from osdc.config import source
from osdc.config.source import SourceMap
from osdc.model import wording
from osdc.model.findings import Finding, Origin

_NOWHERE = SourceMap(Origin("clusters.yaml", 1))
_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a mapping of `key: value` lines",
    "model_type": "a mapping of `key: value` lines",
    "finite_number": "a number",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "list_type": "a list, such as `[a, b]`",
    "tuple_type": "a list, such as `[a, b]`",
    "string_type": "a single value",
}


class InvalidValue(ValueError):
    """Raised by a validator. `at` leads from the validated value to the key to edit."""

    def __init__(
        self, cause: str, fix: str, *, at: tuple[str | int, ...] = (), rule: str = "invalid-value"
    ) -> None:
        super().__init__(cause)
        self.fix = fix
        self.at = at
        self.rule = rule


class Settings(BaseModel):
    """Frozen settings. A field's docstring is its entry in the schema and the reference."""

    __slots__ = ("_source",)
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )
    key: ClassVar[str] = ""
    """The block's key in `clusters.yaml`, for a model that is one."""

    @property
    def source(self) -> SourceMap:
        return getattr(self, "_source", _NOWHERE)

    def origin(self, *path: str | int) -> Origin:
        """Return the line of a key, or of the nearest written key above it."""
        return source.locate(self.source, path)[0]

    def is_written(self, *path: str | int) -> bool:
        """Tell a value from a file from a built-in one."""
        return source.locate(self.source, path)[1]

    def is_inherited(self, *path: str | int) -> bool:
        """Tell whether a value came from `defaults`."""
        return source.is_inherited(self.source, path)

    @model_validator(mode="wrap")
    @classmethod
    def _from_source(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if not isinstance(data, SourceMap) or not isinstance(info.context, list):
            return handler(data)
        settings = handler(_known_values(cls, data, info.context))
        object.__setattr__(settings, "_source", data)
        return settings


def unknown_key(key: str, origin: Origin, known: list[str]) -> Finding:
    fix = wording.suggest(key, known)
    return Finding("unknown-key", "error", f"unknown key {key}", fix, origin, subject=key)


def _known_values(
    model: type[Settings], data: SourceMap, problems: list[Finding]
) -> dict[str, Any]:
    """Drop nulls, which mean absent, and report unknown keys."""
    fields = model.__pydantic_fields__
    values = {}
    for key, value in data.items():
        if key in fields:
            if value is not None:
                values[key] = value
        elif not key.startswith("x-"):  # A place to keep YAML anchors.
            problems.append(unknown_key(key, data.origins[key], list(fields)))
            meant = wording.closest(key, fields)
            if meant and meant not in data and fields[meant].is_required():
                # Go on as if spelt right, so that one slip gives one finding.
                values[meant] = value
    return values


def _finding(error: ErrorDetails, data: SourceMap, prefix: str) -> Finding:
    cause = error.get("ctx", {}).get("error")
    path = (*error["loc"], *getattr(cause, "at", ()))
    origin = source.locate(data, path)[0]
    dotted = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path if s != "[key]")
    name = (prefix + dotted).lstrip(".") or "the file"
    if error["type"] == "missing":
        fix = f"add `{path[-1]}:` with its value"
        return Finding("missing-key", "error", f"{name} is required", fix, origin, subject=name)
    if isinstance(cause, InvalidValue):
        return Finding(cause.rule, "error", f"{name}: {cause}", cause.fix, origin, subject=name)
    expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Input should be ")
    message = f"{name} is {_shown(error['input'])}, but must be {expected}"
    return Finding("invalid-value", "error", message, f"make it {expected}", origin, subject=name)


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return repr(str(value)[:60])


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate(
    model: type[SettingsT], data: SourceMap, problems: list[Finding], prefix: str = ""
) -> SettingsT | None:
    """Return the settings if their values can be used. Every fault goes to `problems`."""
    try:
        return model.model_validate(data, context=problems)
    except ValidationError as failure:
        problems.extend(_finding(error, data, prefix) for error in failure.errors())
        return None
