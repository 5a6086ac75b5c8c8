"""Smoke check of the wheel cache's shared volume."""

from collections.abc import Iterator

from osdc.model.kube.manifests import ObjectKey, dig
from osdc.modules.smoke import Problem, SmokeContext


def wheel_volume(context: SmokeContext) -> Iterator[Problem]:
    """The claim of the wheels' shared volume is bound."""
    for key in map(ObjectKey.of, context.rendered("PersistentVolumeClaim")):
        claim = context.live.objects(key.kind, key.namespace).get(key.name)
        if (phase := dig(claim, "status", "phase", default="missing")) != "Bound":
            fix = f"kubectl -n {key.namespace} describe pvc {key.name} names the cause"
            yield Problem(f"the {key} is {phase}", fix, key)
