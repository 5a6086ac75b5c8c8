"""Say which step of a deploy a failure belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from osdc.model.errors import OsdcError


@contextmanager
def named(step: str) -> Iterator[None]:
    """Put the step before any error's text, be it a full disk or a fault of ours."""
    try:
        yield
    except (OsdcError, OSError) as error:
        raise OsdcError(f"{step} failed: {error}") from error
    except Exception as error:
        cause = f"unexpected {type(error).__name__}: {error}"
        raise OsdcError(f"{step} failed: {cause}\nRun with --debug for a traceback.") from error
