"""Declare the `node-compactor` part of the base."""

from osdc.modules.declaration import Module
from osdc.modules.node_compactor.settings import CompactorSettings

MODULE = Module(
    name="node-compactor", base=True, blocks=(CompactorSettings,), render=lambda _context: ()
)
