"""Every command, from its `--help`."""

import inspect
from collections.abc import Iterator

import click

from osdc.cli.main import cli
from scripts.reference.markdown import table


def sections(context: click.Context) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}\n\n```\n{usage}\n```\n"
    for text in filter(None, (command.help, command.epilog)):
        yield inspect.cleandoc(text).replace("\b\n", "") + "\n"
    options = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    if rows := [(f"`{flags}`", meaning) for flags, meaning in options]:
        yield table(("Option", "Meaning"), rows)
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        if not inner.hidden:
            yield from sections(click.Context(inner, context, name))


def page() -> str:
    return "\n".join(sections(click.Context(cli, info_name="osdc")))
