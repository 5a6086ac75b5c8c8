"""Canary job: an image from Docker Hub arrives, which nodes pull through Harbor."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.modules.canary import Job, pull


def jobs(_project: Project, _cluster: Cluster) -> Iterator[Job]:
    yield pull("harbor-pull", "docker.io/library/debian:stable-slim")
