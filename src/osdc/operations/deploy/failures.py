"""Say which step of a deploy a failure belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from osdc.model.errors import OsdcError, describe


@contextmanager
def named(step: str) -> Iterator[None]:
    """Put the step before any error's text, be it a full disk or a fault of ours."""
    try:
        yield
    except Exception as error:
        raise OsdcError(f"{step} failed: {describe(error)}") from error
