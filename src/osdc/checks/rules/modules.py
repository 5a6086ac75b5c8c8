"""What a cluster's modules need of each other."""

from collections.abc import Iterator

from osdc.checks.context import ClusterView, Fault, each_cluster, error, warning
from osdc.config import folders, schema
from osdc.model import wording
from osdc.model.findings import Finding, Origin
from osdc.modules import registry
from osdc.modules.actions import Script
from osdc.modules.arc_runners.settings import RunnersSettings
from osdc.modules.declaration import Need

_CRDS = {
    "karpenter.sh": "karpenter",
    "karpenter.k8s.aws": "karpenter",
    "actions.github.com": "arc",
    "keda.sh": "keda",
    "monitoring.coreos.com": "monitoring",
}


def _providers(view: ClusterView, needed: str) -> list[str]:
    built_in = registry.built_in().values()
    return [
        name
        for name in view.modules
        if name == needed or ((kind := schema.serving(name, built_in)) and kind.name == needed)
    ]


def _needs(view: ClusterView) -> list[tuple[str, Need]]:
    declared = [(name, need) for name, m in view.modules.items() for need in m.needs(view.cluster)]
    return [*declared, *_needs_of_manifests(view)]


def _needs_of_manifests(view: ClusterView) -> Iterator[tuple[str, Need]]:
    """The user's own objects cannot be applied before their CRDs."""
    own = view.project.own_modules
    modules = [m for m in (view.bundle.modules if view.bundle else ()) if m.name in own]
    may_bring_crds = any(view.own_objects("CustomResourceDefinition")) or any(
        isinstance(action, Script) for module in modules for action in module.actions
    )
    for module in modules:
        for group, kind in {key.group: key.kind for key in module.origins}.items():
            needed = _CRDS.get(group, module.name)
            if needed != module.name and (needed in view.modules or not may_bring_crds):
                yield module.name, Need(needed, f"it brings the {kind} CRD")


@each_cluster
def needs_are_listed(view: ClusterView) -> Iterator[Fault]:
    misspelt = [name for name in view.cluster.modules if name not in view.modules]
    reported = set()
    for name, need in _needs(view):
        if need.module in reported or _providers(view, need.module):
            continue
        reported.add(need.module)
        if not any(wording.closest(word, [need.module], cutoff=0.6) for word in misspelt):
            message = f"{name} needs the module {need.module}: {need.reason}"
            fix = f"add {need.module} to `modules`, before {name}"
            finding = error("missing-module", view.listed_at(name), need.module, message, fix)
            yield Fault(finding, cause=need.module)


def _in_order(names: list[str], earlier: dict[str, list[str]]) -> list[str]:
    """Pull each module's needs in front of it, and leave the rest as it is."""
    placed: dict[str, None] = {}

    def place(name: str, waiting: tuple[str, ...]) -> None:
        for other in earlier.get(name, ()):
            if other not in waiting:
                place(other, (*waiting, name))
        placed.setdefault(name)

    for name in names:
        place(name, ())
    return list(placed)


@each_cluster
def order_works(view: ClusterView) -> Iterator[Finding]:
    listed = list(dict.fromkeys(view.cluster.modules))
    needs = [
        (name, other, need.reason)
        for name, need in _needs(view)
        if need.before
        for other in _providers(view, need.module)
    ]
    gates = [
        (pools, name, "new nodes keep its startup taint until it runs")
        for name, module in view.modules.items()
        if any(module.startup_taints(view.cluster))
        for pools in _providers(view, "nodepools")
    ]
    pairs = [pair for pair in needs + gates if pair[0] in listed and pair[1] in listed]
    wrong = [pair for pair in pairs if listed.index(pair[1]) > listed.index(pair[0])]
    if wrong:
        earlier = {name: [other for of, other, _ in pairs if of == name] for name in listed}
        name, other, reason = wrong[0]
        message = f"{name} is listed before {other}, but must follow it: {reason}"
        fix = f"list them as [{', '.join(_in_order(listed, earlier))}]"
        report = error if wrong[0] in needs else warning
        yield report("module-order", view.listed_at(name), name, message, fix)


@each_cluster
def own_modules_hide_nothing(view: ClusterView) -> Iterator[Finding]:
    project = view.project
    for name in view.cluster.modules:
        folder = project.own_modules.get(name)
        built_in = schema.serving(name, registry.built_in().values())
        if folder and built_in and built_in.definition and folders.definition_files(folder):
            marker = next(f for f in folders.OWN_MODULE_FILES if (folder / f).is_file())
            origin = Origin(folders.shown(folder / marker, project.root), 1)
            message = (
                f"this file makes {name} a module of your own, so osdc reads none of its defs/"
            )
            fix = "move it to another module; `osdc init --from` converts a whole checkout"
            yield warning("definitions-not-read", origin, name, message, fix)


@each_cluster
def schedulers_exist(view: ClusterView) -> Iterator[Fault]:
    for scale_set in view.scale_sets if not view.has_error("unknown-module") else ():
        runner = scale_set.runner
        holder = runner if runner.scheduler_name else view.cluster.settings(RunnersSettings)
        wanted = holder.scheduler_name
        if wanted and wanted != "default-scheduler" and not scale_set.scheduler:
            message = f"scheduler_name {wanted} has no effect: no module of that name is listed"
            meant = wording.closest(wanted, view.cluster.modules)
            fix = f"did you mean {meant}?" if meant else "list that module, or remove the key"
            origin = holder.origin("scheduler_name")
            yield Fault(warning("unknown-scheduler", origin, wanted, message, fix), cause=wanted)
