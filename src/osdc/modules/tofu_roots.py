"""The OpenTofu root of a module, with the variables that every module root takes."""

from pathlib import Path
from typing import Any

from osdc.config.project import Cluster
from osdc.modules.actions import TofuRoot


def module_root(cluster: Cluster, name: str, source: Path, **more: Any) -> TofuRoot:
    variables = {
        "cluster_name": cluster.name,
        "aws_region": cluster.region,
        "state_bucket": cluster.state_bucket,
        "cluster_id": cluster.id,
    }
    return TofuRoot(name=name, source=source, variables={**variables, **more})
