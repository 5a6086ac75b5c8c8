"""The one bucket of built wheels that every cluster's `pypi-cache` reads."""

from osdc.aws import preflight, roots, state
from osdc.clients.aws.api import Service
from osdc.config.project import Cluster, Project
from osdc.model import progress
from osdc.model.errors import OsdcError
from osdc.modules.actions import TofuRoot

ROOT_NAME = "pypi-wheel-bucket"


def create(project: Project, cluster: Cluster, confirm: progress.Confirm) -> str:
    """Create or update the bucket, with its state beside this cluster's, and return its name."""
    user = next((r for r in roots.roots_of(project, cluster) if r.name == "pypi-cache"), None)
    if user is None or not (name := user.variables.get("wheel_bucket")):
        raise OsdcError(f"{cluster.id} does not list the built-in module pypi-cache")
    preflight.require_access(cluster)
    s3 = Service("s3", cluster.region)
    if state.read(cluster, ROOT_NAME).is_empty and s3.find("head_bucket", "404", Bucket=name):
        progress.say(f"The bucket {name} exists and is managed elsewhere; leaving it as it is")
    else:
        variables = {"wheel_bucket": name, "aws_region": cluster.region}
        root = TofuRoot(
            name=ROOT_NAME, source=user.source / "wheel-cache-bucket", variables=variables
        )
        roots.apply_root(project, cluster, root, confirm)
    return str(name)
