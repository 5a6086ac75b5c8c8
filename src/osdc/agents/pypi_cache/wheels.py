"""What a distribution's file name says, and whether a release's wheels cover our targets."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WHEEL = re.compile(r"([\w.]+)-(\d[\w.!+]*)(?:-\d\w*)?-([\w.]+)-([\w.]+)-([\w.]+)\.whl", re.ASCII)
_SOURCE = re.compile(r"(\w[\w.-]*)-(\d[\w.!+]*)\.(?:tar\.gz|tar\.bz2|zip)", re.ASCII)
_MANYLINUX = re.compile(r"manylinux(1|2010|2014|_2_\d+)_(\w+)", re.ASCII)
_OLDER_MANYLINUX = {"1": 5, "2010": 12, "2014": 17}
_PYTHON_TAG = re.compile(r"(?:py|cp)3(\d*)", re.ASCII)


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Release(NamedTuple):
    name: str
    version: str

    @classmethod
    def of(cls, filename: str) -> "Release | None":
        match = _WHEEL.fullmatch(filename) or _SOURCE.fullmatch(filename)
        return cls(normalized(match[1]), match[2]) if match else None

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class _Tags(NamedTuple):
    pythons: list[str]
    abis: list[str]
    platforms: list[str]

    def runs_on_python(self, version: str) -> bool:
        digits = version.removeprefix("3.")
        minor = int(digits.removesuffix("t"))
        if f"cp3{digits}" in self.abis:
            return True
        # A free-threaded Python cannot load the ordinary stable ABI.
        stable = ("abi3t" if digits.endswith("t") else "abi3") in self.abis
        for tag in self.pythons:
            match = _PYTHON_TAG.fullmatch(tag)
            if match and int(match[1] or 0) <= minor:
                portable = tag.startswith("py") or tag == f"cp3{minor}"
                if stable or (portable and "none" in self.abis):
                    return True
        return False

    def runs_on_machine(self, architecture: str, glibc_minor: int) -> bool:
        for match in filter(None, map(_MANYLINUX.fullmatch, self.platforms)):
            needs = _OLDER_MANYLINUX.get(match[1]) or int(match[1].removeprefix("_2_"))
            if match[2] == architecture and needs <= glibc_minor:
                return True
        return False


class Matrix(NamedTuple):
    """The targets that every package should have a wheel for."""

    pythons: tuple[str, ...]
    architectures: tuple[str, ...]
    manylinux: str

    def __str__(self) -> str:
        pythons = ",".join(f"py{version}" for version in sorted(set(self.pythons)))
        return f"{pythons} {','.join(sorted(set(self.architectures)))} manylinux_{self.manylinux}"

    def is_covered_by(self, filenames: Iterable[str]) -> bool:
        matches = filter(None, map(_WHEEL.fullmatch, filenames))
        wheels = [_Tags(*(tags.split(".") for tags in match.groups()[2:])) for match in matches]
        if any("any" in wheel.platforms for wheel in wheels):
            return True
        glibc_minor = int(self.manylinux.removeprefix("2_"))
        return all(
            any(
                w.runs_on_python(python) and w.runs_on_machine(machine, glibc_minor) for w in wheels
            )
            for python in self.pythons
            for machine in self.architectures
        )
