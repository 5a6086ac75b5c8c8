"""The options that come before the command, and those that commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from osdc.clients import variables

if TYPE_CHECKING:
    from osdc.cluster.target import Access, Target
    from osdc.config.project import Project

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)


@dataclass
class Options:
    root: Path
    clusters_file: Path | None
    sandbox: bool
    kubeconfig: Path | None
    _project: "Project | None" = None

    def project(self) -> "Project":
        """Load the project folder, once. What is wrong with it is in its `problems`."""
        from osdc.modules import registry

        self._project = self._project or registry.load_project(self.root, self.clusters_file)
        return self._project

    def arguments(self) -> list[str]:
        """Return these options for another osdc process."""
        kubeconfig = ["--kubeconfig", str(self.kubeconfig)] if self.kubeconfig else []
        return ["-C", str(self.root), *["--sandbox"] * self.sandbox, *kubeconfig]

    def access(self) -> "Access":
        from osdc.cluster.target import Access

        return Access(self.root, self.sandbox, self.kubeconfig)

    def connect(self, cluster_id: str) -> "Target":
        from osdc.cluster import target

        return target.connect(self.access(), self.project(), cluster_id)


def stacked(*decorators: Decorator) -> Decorator:
    """Join decorators, in the order in which they would be written."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def format_option(*formats: str) -> Callable[[Command], Command]:
    """Add `--format` as the parameter `output_format`. The first format is the default."""
    choices = formats or ("text", "json")
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(choices),
        default=choices[0],
        show_default=True,
        help="How to print the result.",
    )


def cluster_command(
    *more: Decorator, formats: Sequence[str] = ("text", "json"), **attributes: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command whose function gets the `Options`, `cluster` and any `output_format`."""
    cluster = click.argument("cluster", help="The cluster's id in clusters.yaml.")
    formatted = [format_option(*formats)] if formats else []
    parameters = stacked(cluster, *more, *formatted, click.pass_obj)
    return lambda function: click.command(**attributes)(parameters(function))


def out_option(meaning: str) -> Callable[[Command], Command]:
    return click.option("--out", type=NEW_FOLDER, metavar="DIR", help=meaning)


def module_option(meaning: str) -> Callable[[Command], Command]:
    return click.option("--module", "modules", multiple=True, metavar="NAME", help=meaning)


def drain_timeout_option(flag: str) -> Callable[[Command], Command]:
    return click.option(
        flag,
        type=click.IntRange(min=0),
        default=3600,
        envvar=variables.DRAIN_TIMEOUT.name,
        show_default=True,
        show_envvar=True,
        metavar="SECONDS",
        help="How long to wait for running jobs.",
    )
