"""The docstrings under a model's fields.

Pydantic can read them too, but would parse every settings file at each start.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise

from pydantic import BaseModel


@cache
def _own_docs(model: type[BaseModel]) -> dict[str, str]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except OSError:  # A model that was built at run time has no source.
        return {}
    docs = {}
    for pair in pairwise(getattr(definition, "body", ())):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = " ".join(text.split())
    return docs


def field_docs(model: type[BaseModel]) -> dict[str, str]:
    """Return the text for each field that has one, inherited fields too."""
    docs: dict[str, str] = {}
    for parent in reversed(model.__mro__):
        if issubclass(parent, BaseModel) and parent is not BaseModel:
            docs |= _own_docs(parent)
    return {name: docs[name] for name in model.__pydantic_fields__ if name in docs}
