"""Declare and render `nodepools*`."""

from collections.abc import Iterator, Sequence

from osdc.config import text_files
from osdc.config.project import Cluster, Project
from osdc.model import names, resources
from osdc.model.findings import Finding, FindingsError
from osdc.model.manifests import Manifest
from osdc.model.taints import Taint
from osdc.modules import declaration
from osdc.modules.declaration import Defined, Module, Need, RenderContext, Rendered, StartupTaint
from osdc.modules.nodepools import builders, resolve
from osdc.modules.nodepools.definitions import PoolFile
from osdc.modules.nodepools.resolve import PoolSpec
from osdc.modules.nodepools.settings import NodepoolsSettings, PoolModuleSettings
from osdc.modules.nodepools.user_data import user_data

IOPS = 16000
_THROUGHPUT = 1000


def _boot_script(project: Project, pool: PoolSpec) -> str:
    written = pool.entry.user_data_script
    if not written:
        return ""
    folder = project.root / "modules" / pool.module
    path = folder / written
    # User data is readable on every node, so a pull request must not pull in any other file.
    if not any(
        path.resolve().is_relative_to(home.resolve()) for home in (folder, project.root / "modules")
    ):
        cause = "lies outside the modules folder"
    elif not path.is_file():
        cause = "does not exist"
    else:
        return text_files.read_text(path, f"modules/{pool.module}/{written}")
    message = f"user_data_script {written} {cause}"
    fix = f"name a file relative to modules/{pool.module}/"
    raise FindingsError(
        [
            Finding(
                "missing-script",
                "error",
                message,
                fix,
                pool.entry.origin("user_data_script"),
                subject=pool.name,
            )
        ]
    )


def _node_pool(
    cluster: Cluster, pool: PoolSpec, startup_taints: Sequence[StartupTaint]
) -> Manifest:
    compacted = pool.compacted(cluster)
    labels = pool.labels
    taints = [Taint(names.FLEET, pool.fleet), Taint(names.INSTANCE_TYPE, pool.instance.name)]
    return builders.node_pool(
        pool.name,
        instance_type=pool.instance.name,
        arch=pool.arch,
        capacity_type=pool.entry.capacity_type,
        weight=pool.entry.weight,
        labels={names.COMPACTED: "true"} if compacted else None,
        node_labels=labels,
        taints=[*taints, Taint(resources.GPU, "true")] if pool.group.gpu else taints,
        startup_taints=declaration.taints_for(startup_taints, labels),
        disruption=builders.disruption(
            "WhenEmpty" if compacted else "WhenEmptyOrUnderutilized",
            pool.consolidate_after(cluster),
            pool.disruption_budget(cluster),
        ),
    )


def _node_class(project: Project, cluster: Cluster, pool: PoolSpec) -> Manifest:
    entry, gpu = pool.entry, pool.group.gpu
    return builders.node_class(
        pool.name,
        cluster,
        image=builders.ami(
            cluster, gpu_arch=pool.arch if gpu else "", tags=entry.ami_selector_tags
        ),
        user_data=user_data(
            entry.topology_manager_policy, entry.topology_manager_scope, _boot_script(project, pool)
        ),
        disk_gib=pool.disk_gib,
        iops=IOPS,
        throughput=_THROUGHPUT,
        instance_store=entry.has_nvme,
        reservation_ids=pool.reservation_ids(cluster),
        tags={"InstanceType": pool.instance.name, **({"GPU": "nvidia"} if gpu else {})},
    )


def render(context: RenderContext) -> Iterator[Rendered]:
    startup_taints = context.startup_taints()
    for pool in resolve.defined_pools(context.project, context.name):
        if pool.offered_in(context.cluster):
            yield Defined(_node_pool(context.cluster, pool, startup_taints), pool.origin)
            yield Defined(_node_class(context.project, context.cluster, pool), pool.origin)


def validate(project: Project, cluster: Cluster, module: str) -> Iterator[Finding]:
    for pool in resolve.defined_pools(project, module):
        try:
            if pool.offered_in(cluster):
                _boot_script(project, pool)
        except FindingsError as error:
            yield from error.findings


MODULE = Module(
    name="nodepools",
    blocks=(NodepoolsSettings,),
    variant_block=PoolModuleSettings,
    definition=PoolFile,
    render=render,
    validate=validate,
    needs=lambda _cluster: [Need("karpenter", "it brings the NodePool CRD and launches the nodes")],
)
