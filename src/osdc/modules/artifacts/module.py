"""Declare the `artifacts` part of the base."""

from osdc.modules.actions import Step
from osdc.modules.artifacts.settings import ArtifactSettings
from osdc.modules.declaration import Module

_PUBLISH = Step(name="agent image", function="osdc.modules.artifacts.steps:publish_agent_image")

MODULE = Module(
    name="artifacts", base=True, blocks=(ArtifactSettings,), render=lambda _context: [_PUBLISH]
)
