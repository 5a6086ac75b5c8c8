"""Turn a folder of the project into a module: its OpenTofu root, its objects, then its script."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from osdc.config import folders
from osdc.config.project import Cluster, Project
from osdc.model.findings import Finding, FindingsError, Origin
from osdc.model.kube.manifests import ObjectKey
from osdc.modules.actions import Script, module_root
from osdc.modules.declaration import Defined, Module, RenderContext, Rendered
from osdc.modules.own import documents, kustomization, screening

_ROOT, _KUSTOMIZATION, _SCRIPT = folders.OWN_MODULE_FILES
_FIRST = ("Namespace", "CustomResourceDefinition")


def _refuse_unreadable(objects: list[Defined]) -> None:
    findings = []
    for manifest, origin in objects:
        if fault := screening.fault(manifest):
            key, fix = ObjectKey.of(manifest), "compare it with `kubectl explain`"
            findings.append(
                Finding(
                    "invalid-manifest", "error", f"{key}: {fault}", fix, origin, subject=key.name
                )
            )
    if findings:
        raise FindingsError(findings)


def _built(folder: Path, origin: Origin, listed: Mapping[ObjectKey, Defined]) -> Iterator[Defined]:
    """Yield what kustomize builds. An object that kept its name also keeps its line."""
    from osdc.modules.own import steps

    for built, _ in documents.parse(steps.kustomize(folder, origin), origin.file):
        manifest = kustomization.scoped(built)
        source = listed.get(ObjectKey.of(manifest))
        yield Defined(manifest, source.origin if source else origin)


def _objects(folder: Path, root: Path, *, run_programs: bool) -> list[Defined]:
    path = folder / _KUSTOMIZATION
    if not path.is_file():
        return []
    listing = kustomization.read(path, root)
    listed = {ObjectKey.of(found.manifest): found for found in listing.objects}
    if listing.exact:
        objects = listing.objects
    elif run_programs:
        objects = list(_built(path.parent, listing.origin, listed))
    else:
        # A patch may yet complete an object, and a prefix may yet tell two apart.
        objects = [found for found in listed.values() if not screening.fault(found.manifest)]
    _refuse_unreadable(objects)
    return sorted(objects, key=lambda found: found.manifest["kind"] not in _FIRST)


def _render(folder: Path, context: RenderContext) -> Iterator[Rendered]:
    if (folder / _ROOT).is_file():
        yield module_root(context.cluster, context.name, (folder / _ROOT).parent)
    yield from _objects(folder, context.project.root, run_programs=context.facts.run_programs)
    if (folder / _SCRIPT).is_file() and os.access(folder / _SCRIPT, os.X_OK):
        yield Script(folder / _SCRIPT)


def _validate(folder: Path, project: Project, _cluster: Cluster, name: str) -> Iterator[Finding]:
    script = folder / _SCRIPT
    if script.is_file() and not os.access(script, os.X_OK):
        file = folders.shown(script, project.root)
        message = f"{_SCRIPT} of {name} is not executable, so a deploy skips it"
        fix, top = f"chmod +x {file}", Origin(file, 1)
        yield Finding("script-not-executable", "warning", message, fix, top, subject=name)
    try:
        _objects(folder, project.root, run_programs=False)
    except FindingsError as error:
        yield from error.findings


def module_in(folder: Path) -> Module:
    return Module(
        name=folder.name, render=partial(_render, folder), validate=partial(_validate, folder)
    )
