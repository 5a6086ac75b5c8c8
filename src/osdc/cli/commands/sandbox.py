"""`osdc sandbox`."""

from pathlib import Path

import click

from osdc.cli.options import Options


@click.group()
def sandbox() -> None:
    """Run a local cluster that needs no AWS, GitHub or containers."""


@sandbox.command()
@click.option("--bare", is_flag=True, help="Leave out the stand-ins.")
@click.option(
    "--crds",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Lay the CRDs in this folder over the schemaless ones.",
)
@click.pass_obj
def up(options: Options, bare: bool, crds: Path | None) -> None:
    """Start the project's sandbox, or bring it back after a crash."""
    from osdc.clients import terminal
    from osdc.sandbox import lifecycle

    terminal.say(f"The sandbox is {lifecycle.up(options.root, 'bare' if bare else 'all', crds)}.")


@sandbox.command()
@click.pass_obj
def kubeconfig(options: Options) -> None:
    """Print the path of the sandbox's kubeconfig."""
    from osdc.sandbox import lifecycle

    click.echo(lifecycle.running(options.root).kubeconfig)


@sandbox.command()
@click.pass_obj
def down(options: Options) -> None:
    """Stop the sandbox and delete everything in it."""
    from osdc.clients import terminal
    from osdc.sandbox import lifecycle

    terminal.say("The sandbox is down." if lifecycle.down(options.root) else "No sandbox was up.")


SECTION = "Try it locally"
COMMANDS = (sandbox,)
