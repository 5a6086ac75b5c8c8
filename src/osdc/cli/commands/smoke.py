"""The commands that test a deployed cluster from the inside."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option

if TYPE_CHECKING:
    from osdc.cluster.target import Target
    from osdc.config.project import Project
    from osdc.verify.smoke.results import Report

_junit_option = click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the results as JUnit XML.",
)


def _test(
    options: Options,
    cluster: str,
    output_format: str,
    junit: Path | None,
    work: Callable[["Project", "Target"], "Report"],
) -> None:
    """A test that cannot start is a failed test too, so that no older report stays in place."""
    from osdc.cluster import target
    from osdc.model.errors import OsdcError
    from osdc.model.findings import Finding, FindingsError
    from osdc.verify.smoke.results import Report, Result

    try:
        project = options.project()
        with target.connect(options.access(), project, cluster) as reached:
            report = work(project, reached)
    except OsdcError as error:
        stopped = (Finding("not-run", "error", str(error)),)
        found = error.findings if isinstance(error, FindingsError) else stopped
        report = Report(cluster, [Result("osdc", "not-run", errors=found)])
        if junit:
            report.write_junit(junit)
        if output_format == "json":
            output.print_json(report.to_json())
        raise
    if output_format == "json":
        output.print_json(report.to_json())
    else:
        for line in report.lines():
            click.echo(line)
    if junit:
        report.write_junit(junit)
    if report.failed:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("cluster")
@click.option(
    "--module", "modules", multiple=True, metavar="NAME", help="Check only this module, or `base`."
)
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    metavar="N",
    help="Retry at most N times, of the usual 5, or 7 with CI=true. Also OSDC_SMOKE_RETRIES.",
)
@_junit_option
@format_option()
@click.pass_obj
def smoke(
    options: Options,
    cluster: str,
    modules: tuple[str, ...],
    retries: int | None,
    junit: Path | None,
    output_format: str,
) -> None:
    """Check that what was deployed is there and healthy."""
    from osdc.verify.smoke import run

    def work(project: "Project", target: "Target") -> "Report":
        suite = run.Suite(project, project.cluster(cluster), target, modules)
        return suite.run(run.retry_delays(retries))

    _test(options, cluster, output_format, junit, work)


@click.command("test-janitor")
@click.argument("cluster")
@click.option("--node", default="", metavar="NAME", help="Test on this node, not the newest.")
@click.option(
    "--image", "images", multiple=True, help="An image to pull and remove. Give two or more."
)
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@_junit_option
@format_option()
@click.pass_obj
def try_janitor(
    options: Options,
    cluster: str,
    node: str,
    images: tuple[str, ...],
    dry_run: bool,
    junit: Path | None,
    output_format: str,
) -> None:
    """Test the image cache janitor on a real node.

    It removes only the few images that it is given. OSDC_CONFIRM answers its question.
    """
    from osdc.verify import janitor

    if len(set(images)) == 1:
        raise click.UsageError("give --image for two different images or more")
    _test(
        options,
        cluster,
        output_format,
        junit,
        lambda _project, target: janitor.try_janitor(target, node, images, dry_run=dry_run),
    )


SECTION = "Test"
COMMANDS = (smoke, try_janitor)
