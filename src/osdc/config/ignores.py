"""The block `check`, which belongs to no module."""

from typing import Annotated

from osdc.config import settings
from osdc.config.settings import Settings
from osdc.config.source import SourceMap
from osdc.config.values import Line, matching
from osdc.model.findings import Finding


class Ignore(Settings):
    """A finding that you have read and accept."""

    rule: Line
    """The rule's id."""
    subject: Line
    """The subject that `check` prints with the finding, or its file. `*` matches any text."""
    reason: Annotated[str, matching(r"\s*\S[\s\S]*", "why the finding does not matter here")]
    """Why it does not matter, for the next reader."""


class CheckSettings(Settings):
    """What `osdc check` leaves out. It may stand at the top, in `defaults` or in a cluster."""

    key = "check"

    ignore: tuple[Ignore, ...] = ()
    """Findings to leave out. Unlike other lists, a cluster's adds to that of `defaults`."""


def read(holder: SourceMap, problems: list[Finding]) -> tuple[Ignore, ...]:
    """Return the ignores in the `check` block of a mapping."""
    block = settings.validate_block(CheckSettings, CheckSettings.key, holder, problems)
    return block.ignore if block else ()
