"""`osdc render`."""

from pathlib import Path

import click

from osdc.cli import output
from osdc.cli.options import Options, format_option


@click.command()
@click.argument("cluster")
@click.option(
    "--module", "modules", multiple=True, metavar="NAME", help="Only this module, or `base`."
)
@format_option("yaml", "json")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each module's manifests, Helm values and OpenTofu root here.",
)
@click.pass_obj
def render(
    options: Options, cluster: str, modules: tuple[str, ...], output_format: str, out: Path | None
) -> None:
    """Print the objects that a deploy would apply."""
    from osdc.model import yaml_text
    from osdc.modules import facts, rendering

    project = options.project()
    bundle = rendering.render(
        project, project.cluster(cluster), facts.SANDBOX if options.sandbox else facts.OFFLINE
    )
    chosen = bundle.select(modules) if modules else bundle.modules
    objects = [manifest for module in chosen for manifest in module.objects]
    if out:
        from osdc.project import export

        export.write_modules(bundle.cluster, chosen, out, output_format)
    elif output_format == "json":
        output.print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        click.echo(yaml_text.dump_all(objects), nl=False)


SECTION = "Project"
COMMANDS = (render,)
