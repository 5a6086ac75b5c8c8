"""`osdc init`, `list` and `show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option

if TYPE_CHECKING:
    from osdc.project.effective_settings import Setting


@click.command()
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "--from",
    "checkout",
    metavar="CHECKOUT",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Convert the `osdc/` folder of PyTorch's implementation instead.",
)
@click.pass_obj
def init(options: Options, folder: Path | None, checkout: Path | None) -> None:
    """Start a project folder."""
    from osdc.checks import schemas
    from osdc.model import progress
    from osdc.project import starter

    folder = options.root / (folder or "")
    if checkout:
        from osdc.checks import run
        from osdc.modules import registry
        from osdc.project import importing

        left_behind = importing.import_checkout(checkout, folder)
        errors = (f for f in run.check(registry.load_project(folder)) if f.severity == "error")
        left_behind += [f"to mend by hand: {f.origin}: {f.message}; {f.fix}" for f in errors]
        starter.add_tooling(folder, schemas.schemas())
        click.echo("\n  ".join(["Left behind:", *left_behind]))
    else:
        written = starter.write_project(folder) + starter.add_tooling(folder, schemas.schemas())
        click.echo("\n".join(map(str, written)))
    progress.say(f"Wrote a project in {folder}. Next: edit clusters.yaml, then run `osdc check`.")


@click.command(name="list")
@format_option()
@click.pass_obj
def list_clusters(options: Options, output_format: str) -> None:
    """List the clusters and their modules."""
    from osdc.model.findings import FindingsError

    project = options.project()
    rows = [(c.id, c.name, c.region, c.modules) for c in project.clusters.values()]
    if output_format == "json":
        fields = ("id", "cluster_name", "region", "modules")
        output.print_json({"clusters": [dict(zip(fields, row, strict=True)) for row in rows]})
    elif rows:
        headings = ("CLUSTER", "NAME", "REGION", "MODULES")
        click.echo(output.table(headings, [(*row[:3], ",".join(row[3])) for row in rows]))
    if errors := [problem for problem in project.problems if problem.severity == "error"]:
        raise FindingsError(errors)


def _as_json(setting: "Setting") -> dict[str, object]:
    file, line = setting.origin or (None, None)
    return {
        "key": setting.key,
        "value": setting.value,
        "from": setting.layer,
        "file": file,
        "line": line,
    }


@click.command()
@click.argument("cluster")
@click.argument("key", required=False)
@click.argument("default", required=False)
@format_option()
@click.pass_obj
def show(
    options: Options, cluster: str, key: str | None, default: str | None, output_format: str
) -> None:
    """Show a cluster's settings and where each comes from.

    With KEY, such as harbor.core_replicas, print the bare value, or DEFAULT if it has none.
    """
    from osdc.model import wording
    from osdc.model.errors import OsdcError
    from osdc.project import effective_settings
    from osdc.project.effective_settings import Setting, bare

    project = options.project()
    settings = effective_settings.settings_of(project, effective_settings.shown(project, cluster))
    if key is None and output_format == "json":
        output.print_json({"cluster": cluster, "settings": [_as_json(s) for s in settings]})
    elif key is None:
        rows = [(s.key, f"{s.layer} {s.origin or ''}", bare(s.value)) for s in settings]
        click.echo(output.table(("KEY", "FROM", "VALUE"), rows))
    else:
        found = effective_settings.look_up(settings, key)
        if found is None and default is None:
            near = wording.closest(key, [s.key for s in settings if s.value is not None], 0.85)
            raise OsdcError(
                f"{cluster} has no value for {key}" + (f"; did you mean {near}?" if near else "")
            )
        found = found or Setting((key,), default, "argument", None)
        output.print_json(_as_json(found)) if output_format == "json" else click.echo(
            bare(found.value)
        )


SECTION = "Project"
COMMANDS = (init, list_clusters, show)
