"""`osdc deploy` and its narrower forms."""

from typing import Any

import click

from osdc.cli.options import Options, cluster_command, drain_timeout_option
from osdc.model import progress, wording
from osdc.model.errors import OsdcError


def _reason(_ctx: click.Context, _param: click.Parameter, reason: str | None) -> str | None:
    if reason is not None and not reason.strip():
        raise click.BadParameter("give a reason; it goes into the audit trail")
    return reason


_FLAGS = {
    "--force": "Upgrade Helm releases even if they are healthy and unchanged.",
    "--adopt": "Take over a cluster that has runners but no recorded id.",
    "--allow-mass-delete": "Let a module lose over 5 and a quarter of its pools or scale sets.",
    "--allow-destroy": "Let OpenTofu destroy or replace the cluster, a bucket or a key.",
}
_deploy_command = cluster_command(
    click.option(
        "--skip-check", metavar="REASON", callback=_reason, help="Go on without the check. Audited."
    ),
    click.option(
        "--infrastructure/--no-infrastructure",
        default=None,
        help="Run OpenTofu, Helm and the image steps, or apply objects only. Default: on EKS.",
    ),
    *(click.option(flag, is_flag=True, help=text) for flag, text in _FLAGS.items()),
    formats=(),
)


def _deploy(options: Options, cluster: str, command: str, module: str = "", **flags: Any) -> None:
    from osdc.cli import deploying
    from osdc.config import schema
    from osdc.modules import registry

    project = options.project()
    enabled = registry.enabled(project, project.cluster(cluster))
    if module and module != "base" and module not in enabled:
        built_in = schema.serving(module, registry.built_in().values())
        if module not in {*project.own_modules, *project.definitions, built_in and built_in.name}:
            raise OsdcError(f"there is no module {module}; {wording.suggest(module, enabled)}")
        progress.show(f"{cluster} does not list the module {module}; nothing to do")
        return
    only = [module] if module else []
    deploying.deploy(project, cluster, options.access(), command, only, **flags)


@_deploy_command
def deploy(options: Options, /, cluster: str, **flags: Any) -> None:
    """Check, show the diff, ask, then deploy the base and every module.

    OSDC_CONFIRM, OSDC_TAINT_NODES and OSDC_SMOKE (yes, no or ask) answer its questions.
    """
    _deploy(options, cluster, "deploy", **flags)


@_deploy_command
def deploy_base(options: Options, /, cluster: str, **flags: Any) -> None:
    """Deploy the base alone."""
    _deploy(options, cluster, "deploy-base", "base", **flags)


@_deploy_command
@click.argument("module", help="A module that the cluster lists, or a part of the base.")
@click.argument("forced", required=False, metavar="[force]", help="The same as --force.")
def deploy_module(
    options: Options, /, cluster: str, module: str, forced: str | None, **flags: Any
) -> None:
    """Deploy one module. It asks only before it deletes or disrupts something."""
    flags["force"] = flags["force"] or bool(forced)
    _deploy(options, cluster, f"deploy-module-{module}", module, **flags)


@_deploy_command
@drain_timeout_option("--drain-timeout")
def upgrade_arc(options: Options, /, cluster: str, drain_timeout: int, **flags: Any) -> None:
    """Move ARC to another minor version, losing no job."""
    from osdc.cli import deploying

    deploying.upgrade_arc(options.project(), cluster, options.access(), drain_timeout, **flags)


SECTION = "Deploy"
COMMANDS = (deploy, deploy_base, deploy_module, upgrade_arc)
