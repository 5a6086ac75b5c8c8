"""The cluster's name starts those of a bucket and of event rules, which have their own limits."""

import re
from collections.abc import Iterator

from osdc.config.project import Cluster
from osdc.model.findings import Finding

# The rule `<name>-karpenter-instance-state-change` may have 64 characters.
_FITS_AWS_NAMES = re.compile(r"[a-z0-9][a-z0-9-]{0,31}")


def cluster_name_findings(cluster: Cluster) -> Iterator[Finding]:
    name = cluster.name
    if not _FITS_AWS_NAMES.fullmatch(name):
        message = f"AWS refuses the S3 bucket or the event rules whose names start with {name}"
        fix = "use up to 32 characters: lower-case letters, digits and hyphens"
        origin = cluster.general.origin("cluster_name")
        yield Finding("cluster-name", "error", message, fix, origin, subject=name)
