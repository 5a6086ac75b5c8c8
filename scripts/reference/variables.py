"""The environment variables, from where they are declared."""

from osdc.agents.compactor import settings
from osdc.clients import variables
from scripts.reference.markdown import table

COMPACTOR = """\
## Of `osdc compactor run`

A deploy sets these from the [settings](settings.md#node_compactor) under `node_compactor`.
"""


def page() -> str:
    ours = sorted((f"`{variable.name}`", variable.meaning) for variable in variables.ALL)
    compactor = [(f"`{name}`", f"`{field.name}`") for name, field in settings.VARIABLES.items()]
    return "\n".join(
        [table(("Variable", "Meaning"), ours), COMPACTOR, table(("Variable", "Setting"), compactor)]
    )
