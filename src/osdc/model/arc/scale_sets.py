"""A scale set, and ARC's rules about its cap."""

from osdc.model.kube.manifests import Manifest, dig

NO_CAP = 2**31 - 1
"""What ARC, and tools that cannot remove the field, write for no cap."""


def live_cap(scale_set: Manifest) -> int | None:
    cap: int | None = dig(scale_set, "spec", "maxRunners")
    return None if cap == NO_CAP else cap


def cap_text(cap: int | None) -> str:
    return "none" if cap is None else str(cap)
