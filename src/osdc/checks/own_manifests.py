"""The objects of the user's own modules, which no model has validated."""

from collections.abc import Iterator

from osdc.config.project import Project
from osdc.model import manifests, pools, scheduling
from osdc.model.findings import Finding, Origin
from osdc.model.manifests import Manifest, ObjectKey, dig
from osdc.model.resources import NOTHING
from osdc.model.scheduling import NodeShape, PodShape
from osdc.model.taints import Taint
from osdc.modules.bundle import Bundle

_ANY_NODE = NodeShape("", {}, (Taint("any"),), NOTHING)
_ANY_POOL = {"metadata": {"name": ""}, "spec": {"template": {"spec": {}}}}
_WORKLOADS = {"Pod", "CronJob", "DaemonSet", "Deployment", "StatefulSet", "Job"}


def own_objects(project: Project, bundle: Bundle) -> Iterator[tuple[Manifest, Origin]]:
    for module in bundle.modules:
        if module.name in project.own_modules and not module.base:
            for manifest in module.objects:
                yield manifest, module.origins[ObjectKey.of(manifest)]


def _read(manifest: Manifest) -> None:
    """Use an object as the rules will. Raises whatever a malformed one provokes."""
    if manifest["kind"] in _WORKLOADS:
        template = manifests.pod_template(manifest)
        if template is None:
            raise KeyError("template")
        pod = PodShape.parse(template["spec"])
        hash(pod)
        scheduling.mismatch(pod, _ANY_NODE)
        int(dig(manifest, "spec", "replicas", default=1))
    elif manifest["kind"] == "NodePool":
        pool = pools.Pool.parse(manifest, {})
        pool.disruptions_allowed(1)
        hash((-pool.weight, pool.taints, pool.startup_taints, *pool.labels.values()))
        hash(dig(manifest, "spec", "template", "spec", "nodeClassRef", "name"))
    elif manifest["kind"] == "EC2NodeClass":
        pools.Pool.parse(_ANY_POOL, manifest)


def unreadable(project: Project, bundle: Bundle) -> list[Finding]:
    """Report the objects whose scheduling fields the API server would refuse too."""
    findings = []
    for manifest, origin in own_objects(project, bundle):
        try:
            _read(manifest)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            key = ObjectKey.of(manifest)
            if isinstance(error, KeyError):
                cause = f"it lacks `{error.args[0]}`"
            else:
                cause = (
                    str(error) if isinstance(error, ValueError) else "a field has the wrong type"
                )
            fix = f"compare it with `kubectl explain {key.kind} --recursive`"
            message = f"{key} is not valid: {cause}"
            findings.append(
                Finding("invalid-manifest", "error", message, fix, origin, (), key.name)
            )
    return findings
