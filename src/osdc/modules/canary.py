"""A job of `integration-test`, which shows something that a module promises.

A module's `canary.py` yields them from `jobs(project, cluster)`. For a cluster that lacks the
module, it may have `jobs_without(project, cluster)`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from osdc.modules.declaration import asset

JobStep = dict[str, Any]


class Job(NamedTuple):
    name: str
    steps: Sequence[JobStep]
    runner: str = ""
    """A scale set's label. Default: the smallest runner."""
    copies: int = 1
    fields: Mapping[str, Any] = {}
    """More keys of the job, as a workflow spells them."""


def script(module_file: str, name: str, **variables: object) -> JobStep:
    """Run `assets/canary-<name>.sh`. Values travel as variables, never as script text."""
    env = {"env": {key: str(value) for key, value in variables.items()}} if variables else {}
    return {"name": name, **env, "shell": "sh", "run": asset(module_file, f"canary-{name}.sh")}


def pull(name: str, image: str) -> Job:
    return Job(name, [{"run": "cat /etc/os-release"}], fields={"container": {"image": image}})
