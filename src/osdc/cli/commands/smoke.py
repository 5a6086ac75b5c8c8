"""The commands that test a deployed cluster from the inside."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from osdc.cli import output, terminal
from osdc.cli.options import Options, format_option
from osdc.model import progress
from osdc.model.errors import OsdcError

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
        for line in report.lines(quiet=terminal.quiet()):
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
    images = images or janitor.IMAGES

    def work(_project: "Project", target: "Target") -> "Report":
        janitor.require_deployed(target)
        if target.why_no_pulls:
            return janitor.all_skipped(target, target.why_no_pulls)
        pod = janitor.janitor_pod(target.client, node)
        chosen = pod["spec"]["nodeName"]
        progress.show(
            f"On {chosen}, the pod {janitor.NAMESPACE}/{janitor.TRIAL_POD} would pull and remove "
            f"{', '.join(images)}. It removes no other image."
        )
        if dry_run:
            return janitor.all_skipped(target, "this is a dry run")
        terminal.confirm(f"Test the janitor on {chosen}?")
        return janitor.try_janitor(target, pod, images)

    _test(options, cluster, output_format, junit, work)


@click.command("test-compactor")
@click.argument("cluster")
@format_option()
@click.pass_obj
def try_compactor(options: Options, cluster: str, output_format: str) -> None:
    """Try the compactor end to end, on three nodes of its own."""
    from osdc.cluster import target
    from osdc.modules.node_compactor.settings import CompactorSettings
    from osdc.verify.compactor import run, stage

    project = options.project()
    settings = project.cluster(cluster).settings(CompactorSettings)
    with target.connect(options.access(), project, cluster) as reached:
        model = run.pool_to_copy(reached, settings)
        if reached.bills_nodes:
            nodes = f"{stage.NODES} {model.instance.name} nodes"
            terminal.confirm(f"Launch {nodes} in {cluster} for the test?")
        results = run.run_scenarios(reached, settings, model)
    if output_format == "json":
        output.print_json({"scenarios": [result._asdict() for result in results]})
    else:
        rows = [(r.scenario, r.outcome, r.seconds, r.detail or r.description) for r in results]
        click.echo(output.table(("SCENARIO", "OUTCOME", "SECONDS", "DETAIL"), rows))
    if any(result.outcome != "passed" for result in results):
        raise click.exceptions.Exit(1)


SECTION = "Test"
COMMANDS = (try_compactor, smoke, try_janitor)
