"""Turn a folder of the project into a module: its OpenTofu root, its objects, then its script."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from osdc.config import folders
from osdc.config.project import Cluster, Project
from osdc.model import manifests, pools
from osdc.model.findings import Finding, FindingsError, Origin
from osdc.model.manifests import Manifest, ObjectKey
from osdc.model.scheduling import PodShape
from osdc.modules import tofu_roots
from osdc.modules.actions import Script
from osdc.modules.declaration import Defined, Module, RenderContext, Rendered
from osdc.modules.own import documents, kustomization

_ROOT, _KUSTOMIZATION, _SCRIPT = folders.OWN_MODULE_FILES
_FIRST = ("Namespace", "CustomResourceDefinition")
_WORKLOADS = {"DaemonSet", "Deployment", "StatefulSet"}


def _fault(manifest: Manifest) -> str:
    """Say what keeps the scheduling model from reading an object, which it does for all of ours."""
    try:
        if pod := manifests.dig(manifests.pod_template(manifest), "spec"):
            hash(PodShape.parse(pod))
        elif manifest["kind"] in _WORKLOADS:
            return "it lacks spec.template.spec"
        elif manifest["kind"] == "NodePool" and manifest["apiVersion"].startswith("karpenter.sh/"):
            pools.Pool.parse(manifest, {})
    except KeyError as error:
        return f"it lacks {error.args[0]}"
    except ValueError as error:
        return str(error)
    except (AttributeError, TypeError):
        return "a field has the wrong type"
    return ""


def _refuse_unreadable(objects: list[Defined]) -> None:
    fix = "compare it with `kubectl explain`"
    if findings := [
        Finding("invalid-manifest", "error", f"{ObjectKey.of(manifest)}: {fault}", fix, origin)
        for manifest, origin in objects
        if (fault := _fault(manifest))
    ]:
        raise FindingsError(findings)


def _objects(folder: Path, root: Path, *, run_programs: bool) -> list[Defined]:
    path = folder / _KUSTOMIZATION
    if not path.is_file():
        return []
    listing = kustomization.read(path, root)
    listed = {ObjectKey.of(found.manifest): found for found in listing.objects}
    if listing.exact:
        objects = listing.objects
    elif run_programs:
        from osdc.modules.own import steps

        built = documents.parse(steps.kustomize(path.parent, listing.origin), listing.origin.file)
        objects = [Defined(kustomization.scoped(manifest), listing.origin) for manifest, _ in built]
        objects = [
            Defined(o.manifest, listed.get(ObjectKey.of(o.manifest), o).origin) for o in objects
        ]
    else:
        # A patch may yet complete an object, and a prefix may yet tell two apart.
        objects = [found for found in listed.values() if not _fault(found.manifest)]
    _refuse_unreadable(objects)
    return sorted(objects, key=lambda found: found.manifest["kind"] not in _FIRST)


def _render(folder: Path, context: RenderContext) -> Iterator[Rendered]:
    if (folder / _ROOT).is_file():
        yield tofu_roots.module_root(context.cluster, context.name, (folder / _ROOT).parent)
    yield from _objects(folder, context.project.root, run_programs=context.facts.run_programs)
    if (folder / _SCRIPT).is_file() and os.access(folder / _SCRIPT, os.X_OK):
        yield Script(folder / _SCRIPT)


def _validate(folder: Path, project: Project, _cluster: Cluster, name: str) -> Iterator[Finding]:
    script = folder / _SCRIPT
    if script.is_file() and not os.access(script, os.X_OK):
        file = folders.shown(script, project.root)
        message = f"{_SCRIPT} of {name} is not executable, so a deploy skips it"
        yield Finding(
            "script-not-executable", "warning", message, f"chmod +x {file}", Origin(file, 1)
        )
    try:
        _objects(folder, project.root, run_programs=False)
    except FindingsError as error:
        yield from error.findings


def module_in(folder: Path) -> Module:
    return Module(
        name=folder.name, render=partial(_render, folder), validate=partial(_validate, folder)
    )
