"""The DaemonSet that puts the fork's patched container hooks on every runner-pod node."""

from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.declaration import asset

HOST_PATH = "/mnt/runner-container-hooks"

_RELEASES = "https://github.com/jeanschmidt/runner-container-hooks/releases/download"


def hooks_warmer(settings: ArcSettings) -> Manifest:
    version = settings.hooks_version
    variables = {
        "HOOKS_DIR": "/hooks",
        "HOOKS_VERSION": version,
        "HOOKS_URL": f"{_RELEASES}/v{version}/actions-runner-hooks-k8s-{version}.zip",
        "HOOKS_SHA256": settings.hooks_sha256 or "",
    }
    common = {"image": pods.ALPINE, "resources": pods.resources(("10m", "32Mi"), ("200m", "128Mi"))}
    fetch = {
        "name": "fetch",
        **common,
        "command": pods.shell(asset(__file__, "fetch-hooks.sh")),
        "env": pods.env(variables),
        "volumeMounts": [pods.mount("hooks", "/hooks")],
    }
    pod = {
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "nodeSelector": {names.FLEET: names.RUNNER_POD_FLEET},
        "tolerations": pods.TOLERATE_EVERYTHING,
        "initContainers": [fetch],
        "containers": [{"name": "sleep", **common, "command": ["sleep", "infinity"]}],
        "volumes": [pods.host_volume("hooks", HOST_PATH)],
    }
    return objects.daemon_set("runner-hooks-warmer", names.RUNNER_NAMESPACE, pod)
