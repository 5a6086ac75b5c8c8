"""Run an agent as its rendered container would: same command, variables and ServiceAccount."""

import os
import sys

from osdc.model.kube.manifests import pod_template
from osdc.modules import objects
from osdc.modules.facts import SANDBOX
from tests.support import projects
from tests.support.everything import enable_everything
from tests.support.system_programs import finished

_ACCESS = {"ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}


def render_everything(folder, **blocks):
    root = projects.copy_project(projects.SMALL, folder / "project")
    return projects.render(enable_everything(root, **blocks), facts=SANDBOX)


def grant_access(sandbox, bundle, module):
    """Apply a module's ServiceAccounts and roles."""
    (rendered,) = bundle.select([module])
    for manifest in rendered.objects:
        if manifest["kind"] in _ACCESS:
            if namespace := manifest["metadata"].get("namespace"):
                sandbox.client.apply(objects.namespace(namespace))
            sandbox.client.apply(manifest)


def process_of(workload, **variables):
    """Return the command and the environment of a workload's only container."""
    (container,) = pod_template(workload)["spec"]["containers"]
    literal = {k: v for k, v in projects.env_of(container).items() if isinstance(v, str)}
    return [sys.executable, *container["command"][1:]], {**os.environ, **literal, **variables}


def run_job(sandbox, workload, **variables):
    account = pod_template(workload)["spec"]["serviceAccountName"]
    kubeconfig = sandbox.account_kubeconfig(account, workload["metadata"]["namespace"])
    command, env = process_of(workload, KUBECONFIG=str(kubeconfig), **variables)
    result = finished(command, env=env)
    assert "Traceback" not in result.stderr, result.stderr
    return result
