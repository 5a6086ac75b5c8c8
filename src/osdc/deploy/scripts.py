"""Run the `deploy.sh` of a user's own module."""

import os
import subprocess
from pathlib import Path

from osdc.config.project import Cluster, Project
from osdc.model.errors import OsdcError
from osdc.modules.actions import Script
from osdc.modules.own.steps import environment

_STANDARD_ERROR = 2


def run_script(
    script: Script, project: Project, cluster: Cluster, kubeconfig: Path, *, force: bool
) -> None:
    variables = environment(project, kubeconfig) | ({"HELM_FORCE_UPGRADE": "1"} if force else {})
    try:
        code = subprocess.run(
            [script.path, cluster.id, cluster.name, cluster.region],
            cwd=project.root,
            env={**os.environ, **variables},
            stdout=_STANDARD_ERROR,
            check=False,
        ).returncode
    except OSError as error:
        raise OsdcError(
            f"cannot run it ({error.strerror}); check its #! line and line ends"
        ) from error
    if code:
        raise OsdcError(f"it exited with {code}")
