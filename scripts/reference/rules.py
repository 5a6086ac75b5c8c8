"""The rules of `osdc check`, from their catalogue."""

from itertools import groupby

from osdc.checks import catalogue
from scripts.reference.markdown import table

ABOUT = """\
An error stops a deploy of the clusters that it touches. With `--strict`, a warning fails the check
too. [The guide](../project-folder.md#check-it) shows how to silence a finding.
"""


def page() -> str:
    parts = [ABOUT]
    for family, rules in groupby(catalogue.descriptions().items(), lambda rule: rule[1].family):
        rows = [(f"`{rule}`", about.severity, about.finds) for rule, about in rules]
        parts += [f"## {family}\n", table(("Rule", "Severity", "Finds"), rows)]
    return "\n".join(parts)
