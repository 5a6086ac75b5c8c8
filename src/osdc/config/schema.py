"""What the loader needs to know about a module."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from osdc.config.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ModuleSchema:
    name: str
    base: bool = False
    """Part of every cluster, and never listed under `modules`."""
    blocks: tuple[type[Settings], ...] = ()
    """Its blocks in `clusters.yaml`."""
    definition: type[Settings] | None = None
    """The model of a file in `defs/`. Such a module also serves the names `<name>-*`."""
    variant_block: type[Settings] | None = None
    """The block that a module named `<name>-*` may have."""


SchemaT = TypeVar("SchemaT", bound=ModuleSchema)


def serving(module: str, schemas: Iterable[SchemaT]) -> SchemaT | None:
    """Return the built-in module that a name under `modules` stands for."""
    for schema in schemas:
        if module == schema.name or (schema.definition and module.startswith(f"{schema.name}-")):
            return schema
    return None
