"""Kubernetes quantities, in every form that the API accepts or returns."""

import math
import re
from fractions import Fraction
from functools import lru_cache

KI, MI, GI, TI = 2**10, 2**20, 2**30, 2**40

Quantity = str | int | float

_SUFFIXES: dict[str, Fraction | int] = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 10**3),
    "": 1,
    **{prefix: 1000**power for power, prefix in enumerate("kMGTPE", 1)},
    **{f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]|))", re.ASCII
)


def parse(quantity: Quantity) -> Fraction:
    """Return a quantity's exact value, or raise ValueError."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a Kubernetes quantity such as 500m, 2 or 4Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix])


@lru_cache(maxsize=4096)
def millis(quantity: Quantity) -> int:
    """Return thousandths, rounded up as the scheduler does for CPU."""
    return math.ceil(parse(quantity) * 1000)


@lru_cache(maxsize=4096)
def units(quantity: Quantity) -> int:
    """Return whole units, rounded up as the scheduler does for bytes and devices."""
    return math.ceil(parse(quantity))


def cpu_quantity(millicores: int) -> str:
    """Write millicores as an exact quantity."""
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def bytes_quantity(size: int) -> str:
    """Write bytes as an exact quantity, in the largest unit up to Gi that divides them."""
    for suffix, unit in (("Gi", GI), ("Mi", MI), ("Ki", KI)):
        if size and size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def readable_bytes(size: int) -> str:
    """Write bytes for a person. Rounds down, so that capacity is never overstated."""
    if abs(size) < GI:
        return f"{size // MI}Mi"
    return f"{size * 10 // GI / 10:.1f}".removesuffix(".0") + "Gi"
