"""The two agents that trade with the wheel bucket: wanted packages out, built wheels in."""

from collections.abc import Iterator, Sequence

from osdc.model.kube.manifests import Manifest
from osdc.modules import facts, objects, pods
from osdc.modules.declaration import RenderContext
from osdc.modules.pypi_cache import addresses, storage
from osdc.modules.pypi_cache.addresses import NAMESPACE
from osdc.modules.pypi_cache.settings import PypiCacheSettings

_HEARTBEAT = f"{storage.SCRATCH}/heartbeat"
_SILENT_SECONDS = 600


def _agent(context: RenderContext, program: str, arguments: Sequence[str]) -> Iterator[Manifest]:
    name = f"pypi-{program.replace('_', '-')}"
    bucket = context.cluster.settings(PypiCacheSettings).wheel_bucket
    alive = f"import os, time; assert time.time() - os.stat({_HEARTBEAT!r}).st_mtime < "
    container = pods.agent_container(
        context.facts,
        program.replace("_", "-"),
        [f"osdc.agents.pypi_cache.{program}"],
        args=[f"--bucket={bucket}", f"--heartbeat={_HEARTBEAT}", *arguments],
        env=pods.env({"AWS_DEFAULT_REGION": context.cluster.region}),
        resources=pods.resources(("100m", "256Mi"), ("1", "1Gi")),
        securityContext=pods.CONFINED,
        livenessProbe={
            "exec": {"command": ["python3", "-c", f"{alive}{_SILENT_SECONDS}"]},
            "initialDelaySeconds": 60,
            "periodSeconds": 60,
            "timeoutSeconds": 10,
        },
        volumeMounts=storage.MOUNTS,
    )
    pod = {
        "serviceAccountName": name,
        "automountServiceAccountToken": False,
        "securityContext": storage.POD_SECURITY,
        **pods.on_base(),
        "containers": [container],
        "volumes": storage.VOLUMES,
    }
    role = context.facts[facts.role_arn(f"pypi-cache.{program}_role_arn")]
    yield objects.service_account(name, NAMESPACE, role_arn=role)
    yield objects.workload(
        "Deployment", name, NAMESPACE, pod, replicas=1, strategy={"type": "Recreate"}
    )


def agents(context: RenderContext) -> Iterator[Manifest]:
    settings = context.cluster.settings(PypiCacheSettings)
    collector = [
        f"--cluster={context.cluster.id}",
        f"--logs={addresses.DOWNLOAD_LOGS}",
        f"--index-url={settings.index_url}",
        f"--manylinux={settings.target_manylinux}",
        *(f"--python={version}" for version in settings.python_versions),
        *(f"--architecture={name}" for name in settings.target_architectures),
    ]
    yield from _agent(context, "wants_collector", collector)
    syncer = [f"--wheelhouse={addresses.WHEELHOUSE}", *settings.slugs]
    yield from _agent(context, "wheel_syncer", syncer)
