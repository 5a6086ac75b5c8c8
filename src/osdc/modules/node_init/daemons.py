"""The shared shape of a DaemonSet that prepares a node and clears a startup taint."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from osdc import agents
from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.resources import GPU
from osdc.model.kube.selectors import Requirement
from osdc.modules import objects, pods
from osdc.modules.node_compactor.settings import CompactorSettings

NAMESPACE = "kube-system"
PYTHON_IMAGE = "public.ecr.aws/amazonlinux/amazonlinux:2023"
"""Has Python 3.9, and comes from a registry that a node can reach while Harbor is down."""
PROGRAMS_PATH = "/opt/osdc"
TAINT_REMOVER = "taint_remover.py"


@cache
def _program(file: str) -> str:
    return (Path(agents.__file__).with_name("node_init") / file).read_text(encoding="utf-8")


def programs(*files: str) -> dict[str, str]:
    """Return files of `osdc/agents/node_init` as the data of a ConfigMap."""
    return {file: _program(file) for file in files}


def taint_remover_access(name: str, namespace: str, *, role_arn: str = "") -> list[Manifest]:
    """Build the ServiceAccount `name`, with the right to take taints off nodes."""
    subject = objects.account(name, namespace)
    return [
        objects.service_account(name, namespace, role_arn=role_arn),
        *objects.grant(f"{name}-taint-remover", "", subject, objects.rule("nodes", "get patch")),
    ]


def init_daemon(
    name: str,
    *,
    taint: str,
    files: Mapping[str, str],
    arguments: Sequence[str],
    max_unavailable: int | str,
    nodes: Sequence[Requirement] = (),
) -> list[Manifest]:
    """Run `python3 <arguments>` among `files` with the host at `/host`, then clear the taint.

    Clearing is a container of its own, so a failed removal is retried without the work.
    """
    data = {**programs(TAINT_REMOVER), **files}
    python = {
        "image": PYTHON_IMAGE,
        "workingDir": PROGRAMS_PATH,
        "env": pods.env(
            {"NODE_NAME": pods.NODE_NAME, "NODE_IP": {"fieldRef": {"fieldPath": "status.hostIP"}}}
        ),
        "resources": pods.resources(("10m", "32Mi")),
    }
    code = pods.mount("programs", PROGRAMS_PATH, readOnly=True)
    prepare = {
        "name": "prepare",
        **python,
        "command": ["python3", *arguments],
        "securityContext": {"privileged": True},
        "volumeMounts": [code, pods.mount("host", "/host", mountPropagation="HostToContainer")],
    }
    clear = {
        "name": "clear-taint",
        **python,
        "command": ["python3", TAINT_REMOVER, taint],
        "volumeMounts": [code],
    }
    sleeper = {
        "name": "sleep",
        "image": pods.ALPINE,
        "command": ["sleep", "infinity"],
        "resources": pods.resources(("10m", "32Mi"), ("50m", "64Mi")),
    }
    pod = {
        "serviceAccountName": name,
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "hostPID": True,
        "terminationGracePeriodSeconds": 1,
        "tolerations": pods.TOLERATE_EVERYTHING,
        **({"affinity": pods.node_affinity(nodes)} if nodes else {}),
        "initContainers": [prepare, clear],
        "containers": [sleeper],
        "volumes": [
            pods.config_volume("programs", f"{name}-programs"),
            pods.host_volume("host", "/", "Directory"),
        ],
    }
    return [
        *taint_remover_access(name, NAMESPACE),
        objects.config_map(f"{name}-programs", NAMESPACE, data),
        objects.workload(
            "DaemonSet",
            name,
            NAMESPACE,
            pod,
            pod_annotations={names.CLEARS_TAINT: taint, "osdc.io/checksum": objects.checksum(data)},
            updateStrategy=objects.rolling_update(max_unavailable),
        ),
    ]


def after_startup(cluster: Cluster) -> list[Manifest]:
    """Tolerate all our taints but the startup ones, so the image is pulled through the mirror."""
    keys = (
        names.BASE_TAINT,
        names.FLEET,
        names.INSTANCE_TYPE,
        GPU,
        "workload",
        "workload/buildkit-amd64",
        "workload/buildkit-arm64",
        names.REFRESH_TAINT,
        cluster.settings(CompactorSettings).taint_key,
    )
    return [pods.tolerate(key) for key in keys]
