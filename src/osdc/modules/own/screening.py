"""Find the objects of a user's that the scheduling model could not read, as it reads them all."""

from collections.abc import Iterable

from osdc.model.karpenter.pools import Pool
from osdc.model.kube import manifests
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.scheduling import PodShape
from osdc.model.kube.selectors import Requirement

_WORKLOADS = {"Pod", "Job", "CronJob", "DaemonSet", "Deployment", "StatefulSet"}
_BARE_POOL = {"metadata": {"name": ""}, "spec": {"template": {"spec": {}}}}


def _require_text(values: Iterable[object]) -> None:
    for value in values:
        if not isinstance(value, str):
            raise ValueError(f"{str(value)[:60]} must be text; put it in quotes")


def _read_requirements(requirements: Iterable[Requirement]) -> None:
    for key, operator, values in requirements:
        _require_text((key, operator, *values))


def _read_pod(spec: Manifest) -> None:
    pod = PodShape.parse(spec)
    _require_text(part for toleration in pod.tolerations for part in toleration)
    _read_requirements(pod.selector)
    for term in pod.affinity or ():
        _read_requirements((*term.expressions, *term.fields))


def _read_pool(node_pool: Manifest) -> None:
    pool = Pool.parse(node_pool, {})
    for budget in pool.budgets:
        budget.is_active(now=0)
    taints = (part for taint in (*pool.taints, *pool.startup_taints) for part in taint)
    _require_text((pool.class_name, *pool.labels.values(), *taints))


def _read(manifest: Manifest) -> None:
    kind = manifest["kind"]
    if pod := dig(manifests.pod_template(manifest), "spec"):
        _read_pod(pod)
        _read_pod(dig(manifest, "spec", "listenerTemplate", "spec", default={}))
    elif kind in _WORKLOADS:
        raise ValueError("it lacks the spec of its pods")
    elif kind == "NodePool":
        _read_pool(manifest)
    elif kind == "EC2NodeClass":
        Pool.parse(_BARE_POOL, manifest)
    else:
        return
    for field in ("replicas", "weight"):
        if not isinstance(dig(manifest, "spec", field, default=0), int):
            raise ValueError(f"spec.{field} must be a whole number")


def fault(manifest: Manifest) -> str:
    """Say what is wrong with an object, or nothing."""
    try:
        _read(manifest)
    except KeyError as error:
        return f"it lacks {error.args[0]}"
    except ValueError as error:
        return str(error)
    except (AttributeError, TypeError):
        return "a field has the wrong type"
    return ""
