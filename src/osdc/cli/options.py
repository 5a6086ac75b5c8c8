"""The options that come before the command, and those that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

if TYPE_CHECKING:
    from osdc.cluster.target import Access
    from osdc.config.project import Project

Command = TypeVar("Command", bound=Callable[..., Any])


class Options(NamedTuple):
    root: Path
    clusters_file: Path | None
    sandbox: bool
    kubeconfig: Path | None

    def project(self) -> "Project":
        """Load the project folder. What is wrong with it is in its `problems`."""
        from osdc.modules import registry

        return registry.load_project(self.root, self.clusters_file)

    def arguments(self) -> list[str]:
        """Return these options for another osdc process."""
        kubeconfig = ["--kubeconfig", str(self.kubeconfig)] if self.kubeconfig else []
        return ["-C", str(self.root), *["--sandbox"] * self.sandbox, *kubeconfig]

    def access(self) -> "Access":
        from osdc.cluster.target import Access

        return Access(self.root, self.sandbox, self.kubeconfig)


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
