"""The block `image_cache_janitor`."""

from typing import Self

from pydantic import model_validator

from osdc.config.settings import InvalidValue, Settings
from osdc.config.values import Gibibytes, Positive


class JanitorSettings(Settings):
    """The image cache janitor on runner and BuildKit nodes."""

    key = "image_cache_janitor"

    limit_gi: Gibibytes = 500
    """Above this many GiB of images, the largest unused ones are removed."""
    target_gi: Gibibytes = 400
    """How many GiB of images may stay then."""
    interval_seconds: Positive = 300
    """Seconds between checks."""

    @model_validator(mode="after")
    def _target_is_within_the_limit(self) -> Self:
        if self.target_gi > self.limit_gi:
            raise InvalidValue(
                f"the target, {self.target_gi} GiB, is above the limit, {self.limit_gi} GiB",
                f"set target_gi to {self.limit_gi} or less",
                at=("target_gi",),
            )
        return self
