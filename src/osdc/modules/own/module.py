"""Turn a folder of the project into a module."""

from pathlib import Path

from osdc.modules.declaration import Module


def module_in(folder: Path) -> Module:
    return Module(name=folder.name, render=lambda _context: ())
