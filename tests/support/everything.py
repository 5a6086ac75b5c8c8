"""Turn a copy of the small project into one whose cluster `east` has every built-in module."""

import yaml

from osdc.modules import registry
from osdc.modules.facts import OFFLINE
from tests.support import projects

INDEX_HOST = "index.example.org"
FILES_HOST = "files.example.org"
EXTRA_INDEX_HOST = "wheels.example.org"

_BLOCKS = {
    "git_cache": {"repositories": ["acme/tools"], "repositories_with_submodules": ["acme/app"]},
    "pypi_cache": {
        "index_url": f"https://{INDEX_HOST}",
        "files_url": f"https://{FILES_HOST}",
        "extra_index_url": f"https://{EXTRA_INDEX_HOST}",
        "wheel_bucket": "acme-wheels",
        "cuda_versions": ["12.6.3", "12.8.1", "13.0.2"],
        "python_versions": ["3.12", "3.13t"],
    },
    "monitoring": {"grafana_cloud_url": "https://metrics.example.org/api/prom/push"},
    "logging": {"grafana_cloud_loki_url": "https://logs.example.org/loki/api/v1/push"},
}


def enable_everything(root, **blocks):
    """Rewrite `clusters.yaml` and return `root`. `blocks` add to the keys of `east`'s blocks."""
    path = root / "clusters.yaml"
    document = yaml.safe_load(path.read_text())
    east = document["clusters"]["east"]
    east["modules"] = [module.name for module in registry.built_in().values() if not module.base]
    for key, values in (*_BLOCKS.items(), *blocks.items()):
        east[key] = {**east.get(key, {}), **values}
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return root


def everything_bundle(folder, facts=OFFLINE, **blocks):
    """Render `east` of a new copy of the small project, with every module on."""
    root = projects.copy_project(projects.SMALL, folder / "project")
    return projects.render(enable_everything(root, **blocks), facts=facts)
