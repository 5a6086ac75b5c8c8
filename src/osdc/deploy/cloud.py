"""What a deploy does before its diff when AWS is involved."""

from osdc.aws import preflight, roots
from osdc.clients.kube.errors import KubeError
from osdc.cluster import eks_access, guard
from osdc.cluster.target import Access, Target, reach
from osdc.config.project import Cluster, Project
from osdc.deploy import gates, steps
from osdc.deploy.rollout import Rollout
from osdc.deploy.steps import DeployOptions
from osdc.model import progress
from osdc.modules import facts, rendering
from osdc.modules.actions import TofuRoot
from osdc.modules.artifacts import steps as artifacts
from osdc.modules.bundle import BASE
from osdc.modules.harbor.values import ECR_REGISTRY

_BASE_ROOT_MODULE = "eks"


def _base_root(project: Project, cluster: Cluster) -> TofuRoot:
    (module,) = rendering.render(project, cluster).select([_BASE_ROOT_MODULE])
    return next(action for action in module.actions if isinstance(action, TofuRoot))


def _includes_base_root(options: DeployOptions) -> bool:
    return not options.modules or not {BASE, _BASE_ROOT_MODULE}.isdisjoint(options.modules)


def prepare_and_reach(
    project: Project, cluster: Cluster, access: Access, options: DeployOptions
) -> Target:
    """Run the preflight. If no cluster answers, apply the base root, which makes or mends it."""
    gates.stop_on_errors(preflight.check_aws(project, cluster))
    try:
        with reach(access, project, cluster.id) as target:
            guard.recorded_id(target.client)
    except (eks_access.ClusterAbsent, KubeError) as error:
        if not (access.through_eks and _includes_base_root(options)):
            raise
        progress.say(f"{error}\nStarting with the base's OpenTofu root.")
        root = _base_root(project, cluster)
        with steps.named(f"{_BASE_ROOT_MODULE}: {root}"):
            roots.apply_root(
                project, cluster, root, allow_destroy=options.allow_destroy, confirm=True
            )
    return reach(access, project, cluster.id)


def gather(
    project: Project,
    cluster: Cluster,
    target: Target,
    rollout: Rollout,
    options: DeployOptions,
    *,
    has_runners: bool,
) -> None:
    """Finish the preflight, and learn beforehand the facts that the diff should reflect."""
    if has_runners:
        gates.stop_on_errors(preflight.check_github_secret(target.client, cluster))
    if not _includes_base_root(options):
        rollout.take(roots.read_outputs(project, cluster, _base_root(project, cluster)))
    host = rollout.facts.known.get(ECR_REGISTRY.name)
    if host and any(module.name == "artifacts" for module in rollout.modules):
        rollout.expect({facts.AGENT_IMAGE.name: artifacts.agent_image(cluster, host)})
