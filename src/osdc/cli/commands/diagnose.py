"""The commands that look at a running fleet and change nothing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option

if TYPE_CHECKING:
    from osdc.cluster.target import Target
    from osdc.config.project import Project
    from osdc.diagnose.status import Overview
    from osdc.model.findings import Finding

T = TypeVar("T")

_RUNNERS_PER_SCREEN = 20


def _diagnose(
    options: Options, cluster: str, output_format: str, look: Callable[["Target", "Project"], T]
) -> T:
    """Look at the cluster. If it cannot be read, that is the one finding."""
    from dataclasses import replace

    from osdc.cluster import target
    from osdc.cluster.snapshot import unreadable
    from osdc.model.errors import OsdcError
    from osdc.model.findings import FindingsError

    project = options.project()
    try:
        with target.connect(options.access(), project, cluster) as reached:
            return look(reached, project)
    except OsdcError as error:
        if output_format != "json":
            raise
        found = error.findings if isinstance(error, FindingsError) else [unreadable(error)]
        output.print_findings([replace(f, clusters=(cluster,)) for f in found], output_format)
        raise


def _conclude(findings: Sequence["Finding"], output_format: str, all_well: str) -> None:
    from dataclasses import replace

    from osdc.model import progress, wording

    errors, warnings = (sum(f.severity == s for f in findings) for s in ("error", "warning"))
    if output_format == "text":
        output.print_findings([replace(finding, clusters=()) for finding in findings], "text")
        counts = f"{wording.count(errors, 'error')}, {wording.count(warnings, 'warning')}"
        progress.say(counts if errors or warnings else all_well)
    if errors:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("cluster")
@click.argument("subject", metavar="RUNNER|POD")
@format_option()
@click.pass_obj
def why(options: Options, cluster: str, subject: str, output_format: str) -> None:
    """Say why a job is not starting, and what clears its way.

    RUNNER is a definition's name or a `runs-on` label; POD is a name or NAMESPACE/NAME. The first
    finding is the first thing in the way.
    """
    from osdc.diagnose.why import explain

    path, findings = _diagnose(
        options, cluster, output_format, lambda target, project: explain(target, project, subject)
    )
    if output_format == "json":
        stages = [stage._asdict() for stage in path]
        output.print_json({"findings": [f.to_json() for f in findings], "path": stages})
    else:
        click.echo(output.table(("STAGE", "STATE", "DETAIL"), path) + "\n")
    advice = "If a job still waits, compare its runs-on and its runner group on GitHub."
    _conclude(findings, output_format, f"Nothing in the cluster is in the way. {advice}")


@click.command()
@click.argument("cluster")
@format_option()
@click.pass_obj
def doctor(options: Options, cluster: str, output_format: str) -> None:
    """Find what has gone wrong unseen."""
    from osdc.diagnose.doctor import examine

    findings = _diagnose(options, cluster, output_format, examine)
    if output_format == "json":
        output.print_findings(findings, output_format)
    _conclude(findings, output_format, f"Nothing is wrong with {cluster}.")


@click.command()
@click.argument("cluster")
@click.argument("runner", required=False, default="")
@format_option()
@click.pass_obj
def heal_arc_check(options: Options, cluster: str, runner: str, output_format: str) -> None:
    """Look for drift among ARC's scale sets, listeners and runner sets.

    Exits 1 if there is any. With RUNNER, it looks at that scale set and the controller only.
    """
    from dataclasses import replace

    from osdc.cluster import arc_faults
    from osdc.cluster.snapshot import Snapshot
    from osdc.operate import runners

    def look(target: "Target", project: "Project") -> list["Finding"]:
        only = runners.scale_set_name(project, cluster, runner)
        arc_faults.let_settle(target.client)
        faults = arc_faults.detect(Snapshot(target.client, *arc_faults.LISTINGS), only)
        return [replace(f.finding(cluster), severity="error", clusters=(cluster,)) for f in faults]

    findings = _diagnose(options, cluster, output_format, look)
    if output_format == "json":
        output.print_findings(findings, output_format)
    _conclude(findings, output_format, "ARC has no drift.")


def _screen(overview: "Overview", every_runner: bool) -> str:
    from osdc.model import wording
    from osdc.model.kube import times

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.0%}"

    runners, fleets = overview
    shown = runners
    if not every_runner and len(runners) > _RUNNERS_PER_SCREEN:
        shown = [r for r in runners if r.running or r.waiting]
    runner_rows = [
        (
            *(r.name, r.running, r.waiting, "none" if r.cap is None else r.cap),
            times.readable_duration(r.longest_wait_seconds) if r.waiting else "-",
            "closed" if r.cap == 0 else "at cap" if r.at_cap else "",
        )
        for r in shown
    ]
    fleet_rows = [
        (
            f.name,
            f.nodes,
            f.closed,
            *map(percent, (f.cpu, f.memory, f.gpu)),
            f"{f.usd_per_hour:.2f}",
        )
        for f in fleets
    ]
    lines = [output.table(("RUNNER", "RUNNING", "WAITING", "CAP", "LONGEST WAIT", ""), runner_rows)]
    if hidden := [r for r in runners if r not in shown]:
        closed = sum(r.cap == 0 for r in hidden)
        lines.append(f"{len(hidden)} more have no job, {closed} of them closed; --all shows them")
    headings = ("FLEET", "NODES", "CLOSED", "CPU", "MEMORY", "GPU", "USD/H")
    unpriced = sum(f.unpriced_nodes for f in fleets)
    return "\n".join(
        [
            *lines,
            "",
            output.table(headings, fleet_rows),
            "",
            f"{sum(r.running for r in runners):,} running, {sum(r.waiting for r in runners):,} "
            f"waiting, {wording.count(sum(f.nodes for f in fleets), 'node')}, "
            f"${overview.usd_per_hour:,.2f} an hour at on-demand list prices"
            + (
                f" (without {wording.count(unpriced, 'node')} of no known price)"
                if unpriced
                else ""
            ),
        ]
    )


@click.command()
@click.argument("cluster")
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(min=0.1, max=86400),
    default=5,
    show_default=True,
    metavar="SECONDS",
    help="With --watch, the rest between reads.",
)
@click.option("--all", "every_runner", is_flag=True, help="Show idle runners, however many.")
@format_option()
@click.pass_obj
def status(
    options: Options,
    cluster: str,
    watch: bool,
    interval: float,
    every_runner: bool,
    output_format: str,
) -> None:
    """Show jobs per runner, and nodes, use and cost per fleet.

    With --watch and --format json, each read is one line.
    """
    import json
    import time

    from osdc.clients.kube.errors import KubeError
    from osdc.cluster import target
    from osdc.diagnose.status import read
    from osdc.model import progress
    from osdc.model.kube import times

    def show(overview: "Overview") -> None:
        now = times.timestamp(time.time())
        if output_format == "json":
            report = {"cluster": cluster, "time": now, **overview.to_json()}
            click.echo(json.dumps(report, indent=None if watch else 2))
            return
        if watch:
            click.clear()
            click.echo(f"{cluster} at {now}\n")
        click.echo(_screen(overview, every_runner))

    with target.connect(options.access(), options.project(), cluster) as reached:
        show(read(reached))
        failed = False
        with suppress(KeyboardInterrupt):
            while watch:
                time.sleep(interval)
                try:
                    show(read(reached))
                    failed = False
                except KubeError as error:
                    failed = True
                    progress.warn(f"the last figures are out of date: {error}")
    if failed:
        raise click.exceptions.Exit(1)


SECTION = "Operate"
COMMANDS = (status, why, doctor, heal_arc_check)
