"""The taint with which the compactor closes nodes. Its key is a setting."""

from osdc.agents.compactor import settings
from osdc.model import names
from osdc.model.manifests import Manifest, dig

_VARIABLE = next(name for name, field in settings.VARIABLES.items() if field.name == "taint_key")


def key_of(deployment: Manifest | None) -> str:
    """Return the key of the compactor that is deployed, which the project may no longer give."""
    containers = dig(deployment, "spec", "template", "spec", "containers", default=())
    variables = {v["name"]: v.get("value") for c in containers for v in c.get("env", ())}
    return variables.get(_VARIABLE) or names.COMPACTOR_TAINT
