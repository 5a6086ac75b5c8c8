"""Modules that the registry names but that are not written yet. They render nothing."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from osdc.config.settings import Settings
from osdc.modules.declaration import Module

_BASE = {"cluster_basics", "harbor", "image_cache_janitor", "nodelocaldns"}


class _Unread(Settings):
    @model_validator(mode="wrap")
    @classmethod
    def _from_source(cls, _data: Any, handler: Any, _info: Any) -> Any:
        return handler({})


def module(package: str) -> Module | None:
    if (Path(__file__).with_name(package) / "module.py").exists():
        return None
    block: Any = type(package, (_Unread,), {"key": package, "__module__": __name__})
    name = package.replace("_", "-")
    return Module(name=name, base=package in _BASE, blocks=(block,), render=lambda _context: ())
