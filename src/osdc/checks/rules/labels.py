"""Runner names that follow the naming convention, against what their jobs get."""

import re
from collections.abc import Iterator

from osdc.checks.context import ClusterView, each_cluster, note, warning
from osdc.model.findings import Finding
from osdc.model.kube import quantities
from osdc.modules.arc_runners.definitions import Runner

_CONVENTION = re.compile(
    r"(?:^|-)[lwm]-b?(?P<arch>x86|arm64)[a-z0-9]*-(?P<vcpu>\d{1,6})-(?P<memory>\d{1,6})"
    r"(?:-(?P<model>t4|a10g|l4|l40s|[ahb]\d00)(?:-fab)?(?:-(?P<gpu>\d{1,3}))?)?$"
)
# The kubelet and the DaemonSets take about this much of the node that a name describes.
_USUAL_SHARE = 0.9


def _broken_promise(runner: Runner) -> Finding | None:
    name = _CONVENTION.search(runner.name)
    if name is None:
        return None
    instance = runner.instance
    gpus = int(name["gpu"] or 1) if name["model"] else 0
    memory = quantities.units(runner.memory) / quantities.GI
    amounts = [
        ("vcpu", int(name["vcpu"]), runner.vcpu, " CPUs"),
        ("memory", int(name["memory"]), memory, "Gi"),
        ("gpu", gpus, runner.gpu, " GPUs"),
    ]
    short = [
        (key, f"{said}{unit}", f"{real:g}{unit}", key == "gpu" or real < said * _USUAL_SHARE)
        for key, said, real, unit in amounts
        if real < said
    ]
    if (name["arch"] == "arm64") != (instance.arch == "arm64"):
        short.append(("instance_type", name["arch"], instance.arch, True))
    elif name["model"] and not instance.gpu_name.startswith(name["model"]):
        short.append(("instance_type", name["model"], instance.gpu_name or "no GPU", True))
    if not short:
        return None
    keys, promised, given, serious = zip(*short, strict=True)
    message = (
        f"the label {runner.name} promises {' and '.join(promised)}, "
        f"but a job gets {' and '.join(given)}"
    )
    fix = "put the real figures in the name and in the workflows that use it"
    report = warning if any(serious) else note
    return report("label-overstates", runner.origin(keys[0]), runner.name, message, fix)


@each_cluster
def labels_keep_their_promise(view: ClusterView) -> Iterator[Finding]:
    faulty = {found.origin.file for found in view.errors if found.origin}
    sound = (s.runner for s in view.scale_sets if s.runner.origin().file not in faulty)
    return filter(None, map(_broken_promise, sound))
