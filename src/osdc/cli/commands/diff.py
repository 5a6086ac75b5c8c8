"""`osdc diff`."""

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option


@click.command()
@click.argument("cluster")
@click.option(
    "--against", metavar="DIR|GIT-REF", help="Compare with this, not with the live cluster."
)
@format_option("text", "json", "markdown")
@click.pass_obj
def diff(options: Options, cluster: str, against: str | None, output_format: str) -> None:
    """Show what a deploy would change, and the effect of each change."""
    from osdc.diff import report, run

    project = options.project()
    if against is None:
        changes = run.against_cluster(project, cluster, options.access())
    else:
        changes = run.against_project(project, cluster, against)
    recycles = project.cluster(cluster).general.recycle_karpenter_nodes
    if output_format == "json":
        output.print_json(
            {
                "changes": [change.to_json() for change in changes],
                "summary": report.consequences(changes, recycles=recycles),
            }
        )
    elif output_format == "markdown":
        click.echo(report.as_markdown(cluster, changes, recycles=recycles))
    else:
        click.echo(report.as_text(changes, recycles=recycles))


SECTION = "Project"
COMMANDS = (diff,)
