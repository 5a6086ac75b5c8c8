"""ARC's controller deletes every scale set of another minor version, so never let them differ."""

from collections.abc import Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KindMissing
from osdc.model import names
from osdc.model.arc import chart
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.bundle import Bundle, ModuleBundle


def live_controller_version(client: KubeClient) -> str | None:
    controller = client.get(kinds.DEPLOYMENT, chart.CONTROLLER, names.ARC_NAMESPACE)
    if controller is None:
        return None
    image = controller["spec"]["template"]["spec"]["containers"][0]["image"]
    tag: str = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    return (
        tag
        if tag[:1].isdigit()
        else controller["metadata"].get("labels", {}).get(chart.VERSION_LABEL)
    )


def live_scale_sets(client: KubeClient) -> list[Manifest]:
    try:
        return client.list_metadata(kinds.SCALE_SET, names.RUNNER_NAMESPACE)
    except KindMissing:
        return []


def refuse_skew(
    client: KubeClient, bundle: Bundle, modules: Sequence[ModuleBundle], *, installs_charts: bool
) -> None:
    wanted = bundle.cluster.settings(ArcSettings).chart_version
    moves_controller = installs_charts and any(module.name == "arc" for module in modules)
    if moves_controller:
        others = [
            m.get("labels", {}).get(chart.VERSION_LABEL, "unlabelled")
            for m in live_scale_sets(client)
        ]
        clashing = [version for version in others if not chart.versions_agree(version, wanted)]
    elif any(o["kind"] == kinds.SCALE_SET.name for module in modules for o in module.objects):
        live = live_controller_version(client)
        clashing = [live] if live and not chart.versions_agree(wanted, live) else []
    else:
        return
    if clashing:
        raise OsdcError(
            f"the cluster runs ARC {clashing[0]} and the project asks for {wanted}; across a minor "
            f"version ARC deletes the scale sets, so use `osdc upgrade-arc {bundle.cluster.id}`"
        )
