"""The listener of the ARC fork, which offers GitHub only the capacity that it holds."""

from typing import NamedTuple

from osdc.model.arc.scale_sets import ScaleSet
from osdc.model.kube.manifests import dig

PREFIX = "CAPACITY_AWARE_"


class Queue(NamedTuple):
    """Where a listener reads the queued jobs. Without the URL or a token, it never tries."""

    url: str
    secret: str
    """The Secret with the token. Empty if the listener has that in some other way."""
    key: str


def needed_queue(scale_set: ScaleSet) -> Queue | None:
    """Return the queue of a scale set that takes no job unless it can read that."""
    template = scale_set.spec.listener_template
    variables = template.variables("listener")
    keeps_none = variables.get(f"{PREFIX}PROACTIVE_CAPACITY", "0") == "0"
    if variables.get(f"{PREFIX}ENABLED") != "true" or not keeps_none or scale_set.cap == 0:
        return None
    env = {variable["name"]: variable for variable in template.container("listener")["env"]}
    source = dig(env, f"{PREFIX}HUD_API_TOKEN", "valueFrom", "secretKeyRef", default={})
    url = variables.get(f"{PREFIX}HUD_API_URL", "")
    return Queue(url, source.get("name", ""), source.get("key", ""))
