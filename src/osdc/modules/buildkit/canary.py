"""Canary jobs: each architecture builds one image, and a burst of them."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.model import instances
from osdc.modules.buildkit.settings import BuildkitSettings
from osdc.modules.canary import Job, script

_BURST_BUILDS = 8


def jobs(_project: Project, cluster: Cluster) -> Iterator[Job]:
    fields = {"container": {"image": cluster.settings(BuildkitSettings).image}}
    for arch, machine in instances.MACHINES.items():
        for suffix, copies, hold in (("", 1, 0), ("-burst", _BURST_BUILDS, 120)):
            build = script(__file__, "build", ARCH=arch, MACHINE=machine, HOLD_SECONDS=hold)
            yield Job(f"build-{arch}{suffix}", [build], copies=copies, fields=fields)
