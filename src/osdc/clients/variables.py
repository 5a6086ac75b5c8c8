"""The `OSDC_` variables and their like, which preset an answer or a number."""

import os

from osdc.model.errors import OsdcError


def preset_answer(variable: str, default: str = "ask") -> str:
    """Return `yes`, `no` or `ask` from an environment variable."""
    answer = os.environ.get(variable, "").strip().lower() or default
    if answer not in {"yes", "no", "ask"}:
        raise OsdcError(f"{variable} is {answer!r}; set it to yes, no or ask")
    return answer


def preset_number(variable: str, default: int, least: int = 0) -> int:
    written = os.environ.get(variable, "").strip() or str(default)
    if not written.isdecimal() or int(written) < least:
        raise OsdcError(f"{variable} is {written!r}; set it to a whole number of at least {least}")
    return int(written)
