"""Each cluster's own kubeconfig, written from what EKS says of it."""

import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import ValidationError

from osdc.clients import paths
from osdc.clients.aws import eks
from osdc.clients.kube import endpoint
from osdc.config.cluster_settings import ClusterSettings
from osdc.config.project import Project
from osdc.model import progress, yaml_text
from osdc.model.errors import OsdcError
from osdc.model.findings import FindingsError

FOLDER = "kubeconfigs"

_ENDPOINT_DOMAIN = ".eks.amazonaws.com"


class ClusterAbsent(OsdcError):
    """EKS has no cluster of this name in this region."""


def _name_and_region(project: Project, cluster_id: str) -> tuple[str, str]:
    source = project.source(cluster_id)
    try:
        general = ClusterSettings.model_validate(
            {key: source.get(key) for key in ("cluster_name", "region")}
        )
    except ValidationError:
        raise FindingsError(project.errors(cluster_id)) from None
    return general.cluster_name, general.region


def _bypass_proxy(server: str) -> None:
    """Reach the API server directly, here and in the programs that we start."""
    # An IPv6 cluster's endpoint is under api.aws, as are AWS's services, which may need the proxy.
    host = urlsplit(server).hostname
    listed = ",".join(os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")).split(",")
    if "*" not in listed:
        hosts = dict.fromkeys(filter(None, [*listed, _ENDPOINT_DOMAIN, host]))
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)


def _path(project: Project, cluster_id: str) -> Path:
    return project.root / ".osdc" / FOLDER / f"{cluster_id}.yaml"


def _written_earlier(project: Project, cluster_id: str) -> Path:
    """A clusters file that does not parse must not keep anyone from a drain."""
    path = _path(project, cluster_id)
    if not path.is_file():
        advice = (
            f"osdc has no kubeconfig for {cluster_id}; mend the file, or pass --kubeconfig FILE"
        )
        causes = "\n".join(map(str, project.problems))
        raise OsdcError(f"cannot read {project.clusters_file.name}, and {advice}\n{causes}")
    progress.warn(f"cannot read {project.clusters_file.name}; using {path}, written earlier")
    _bypass_proxy(endpoint.from_kubeconfig(path).server)
    return path


def kubeconfig_for(project: Project, cluster_id: str) -> Path:
    """Needs only the cluster's name and region, so it works on a project with errors."""
    if not project.sources:
        return _written_earlier(project, cluster_id)
    name, region = _name_and_region(project, cluster_id)
    found = eks.describe_cluster(name, region)
    if found is None:
        raise ClusterAbsent(
            f"EKS has no cluster {name} in {region}; check which account your credentials are "
            f"for, or create it with `osdc deploy-base {cluster_id}`"
        )
    if not found.get("endpoint"):
        raise OsdcError(f"the EKS cluster {name} is {found['status']} and has no endpoint")
    plugin = {
        "apiVersion": eks.EXEC_API_VERSION,
        "command": sys.executable,
        # -P: a folder named osdc in the current one must not hide the package.
        "args": ["-P", "-m", "osdc", "-C", "/", "eks-token", name, region],
        "env": [{"name": n, "value": os.environ[n]} for n in ["AWS_PROFILE"] if os.environ.get(n)],
    }
    server = {
        "server": found["endpoint"],
        "certificate-authority-data": found["certificateAuthority"]["data"],
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"exec": plugin}}],
    }
    paths.state_dir(project.root)
    path = _path(project, cluster_id)
    paths.write_atomically(path, yaml_text.dump(config))
    _bypass_proxy(found["endpoint"])
    return path
