"""Write a render to a folder, for review or for other tools."""

import json
from collections.abc import Iterable
from pathlib import Path

from osdc.config.project import Cluster
from osdc.model import yaml_text
from osdc.modules.actions import HelmRelease, TofuRoot
from osdc.modules.bundle import ModuleBundle
from osdc.project import tofu_roots


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_modules(
    cluster: Cluster, modules: Iterable[ModuleBundle], out: Path, output_format: str
) -> None:
    for module in modules:
        folder = out / module.name
        if module.objects and output_format == "json":
            as_list = {"apiVersion": "v1", "kind": "List", "items": module.objects}
            _write(folder / "manifests.json", json.dumps(as_list, indent=2) + "\n")
        elif module.objects:
            _write(folder / "manifests.yaml", yaml_text.dump_all(module.objects))
        for action in module.actions:
            if isinstance(action, HelmRelease):
                source = f"# {action.chart} {action.version} from {action.repository}\n"
                _write(
                    folder / "helm" / f"{action.name}.values.yaml",
                    source + yaml_text.dump(dict(action.values)),
                )
            elif isinstance(action, TofuRoot):
                tofu_roots.write_root(cluster, action, folder / "terraform")
