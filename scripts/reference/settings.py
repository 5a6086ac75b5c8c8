"""Every setting, from the models."""

import inspect
import json
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from osdc.checks import schemas
from osdc.checks.schemas import field_docs
from osdc.config import keys, values
from osdc.config.cluster_settings import ClusterSettings
from osdc.modules.arc_runners.definitions import Runner
from osdc.modules.nodepools.definitions import Fleet, FleetEntry, PoolFile, SinglePool
from scripts.reference.markdown import table

ABOUT = """\
Every key of `clusters.yaml` and of the definition files. [The guide](../project-folder.md) explains
where they stand and how `defaults` applies. `osdc show CLUSTER` prints the values in effect.
"""

NAMED_TYPES = {
    "size": values.Memory,
    "GiB": values.Gibibytes,
    "cores": values.Cpu,
    "duration": values.Duration,
    "count or percentage": values.Budget,
    "instance type": values.InstanceTypeName,
    "region": values.Region,
    "URL": values.Url,
    "image": values.Image,
    "version": values.Version,
    "bucket name": values.Bucket,
}
PLAIN_TYPES = {str: "text", int: "whole number", float: "number", bool: "true or false"}
NO_LIMIT = 2**31


def bounds(metadata: list[Any]) -> str:
    limits = [limit for item in metadata for limit in getattr(item, "metadata", [item])]
    low = next((limit.ge for limit in limits if hasattr(limit, "ge")), None)
    high = next((limit.le for limit in limits if getattr(limit, "le", NO_LIMIT) < NO_LIMIT), None)
    if low is None:
        return ""
    return f" from {low}" + ("" if high is None else f" to {high}")


def type_name(annotation: Any, metadata: list[Any]) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_name(arguments[0], [*arguments[1:], *metadata])
    for name, alias in NAMED_TYPES.items():
        if any(item is get_args(alias)[-1] for item in metadata):
            return name
    if origin in (Union, UnionType):
        return ", or ".join(type_name(a, []) for a in arguments if a is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (tuple, list):
        return f"list: {type_name(arguments[0], [])}"
    if origin is dict:
        return f"map: {type_name(arguments[0], [])} to {type_name(arguments[1], [])}"
    return PLAIN_TYPES[annotation] + bounds(metadata) if annotation in PLAIN_TYPES else "mapping"


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, BaseModel) or value in (None, "", (), {}):
        return ""
    if isinstance(value, str):
        return f"`{value}`"
    return "`" + json.dumps(value, default=BaseModel.model_dump).replace('"', "") + "`"


def rows(model: type[BaseModel], prefix: str, *, nested: bool) -> Iterator[tuple[str, ...]]:
    docs = field_docs(model)
    for name, field in model.__pydantic_fields__.items():
        kind = type_name(field.annotation, field.metadata)
        yield f"`{prefix}{name}`", kind, default_of(field), docs.get(name, "")
        for inner in keys.models_in(field.annotation) if nested else ():
            step = {"list": "[].", "map:": ".*."}.get(kind[:4], ".")
            yield from rows(inner, prefix + name + step, nested=True)


def section(title: str, model: type[BaseModel], *, nested: bool = True) -> str:
    listed = table(("Key", "Type", "Default", "Meaning"), rows(model, "", nested=nested))
    return f"### {title}\n\n{inspect.cleandoc(model.__doc__ or '')}\n\n{listed}"


def page() -> str:
    blocks = sorted(schemas.block_models().items())
    definitions = {
        "A pool file": PoolFile,
        "`fleet`, and each of `fleets`": Fleet,
        "Each of `instances` and `release`": FleetEntry,
        "`nodepool`": SinglePool,
        "`runner`": Runner,
    }
    return "\n".join(
        [
            ABOUT,
            "## clusters.yaml\n",
            section("A cluster", ClusterSettings),
            *(section(f"`{key}`", model) for key, model in blocks if model.__pydantic_fields__),
            "## Definitions\n",
            *(section(title, model, nested=False) for title, model in definitions.items()),
        ]
    )
