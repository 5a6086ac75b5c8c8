"""`osdc test-compactor`."""

import signal

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option


@click.command("test-compactor")
@click.argument("cluster")
@format_option()
@click.pass_obj
def compactor_test(options: Options, cluster: str, output_format: str) -> None:
    """Try the compactor end to end, on three nodes of its own."""
    from osdc.verify.compactor import run

    # A cancelled CI job must take the nodes down too.
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = run.run_scenarios(options.access(), options.project(), cluster)
    finally:
        signal.signal(signal.SIGTERM, former)
    if output_format == "json":
        output.print_json({"scenarios": [result._asdict() for result in results]})
    else:
        rows = [(r.scenario, r.outcome, r.seconds, r.detail or r.description) for r in results]
        click.echo(output.table(("SCENARIO", "OUTCOME", "SECONDS", "DETAIL"), rows))
    if any(result.outcome != "passed" for result in results):
        raise click.exceptions.Exit(1)


SECTION = "Test"
COMMANDS = (compactor_test,)
