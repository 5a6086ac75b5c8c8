"""Canary jobs: models are read from the mount, and written with the role."""

from collections.abc import Iterator

from osdc.config.project import Cluster, Project
from osdc.modules.arc.settings import CanarySettings
from osdc.modules.arc_runners.canary import open_scale_sets, price
from osdc.modules.canary import Job, script


def jobs(project: Project, cluster: Cluster) -> Iterator[Job]:
    settings = cluster.settings(CanarySettings)
    yield Job("hf-cache", [script(__file__, "hf-read", MODEL=settings.hf_model or "")])
    gpus = [s for s in open_scale_sets(project, cluster) if s.runner.gpu]
    if gpus and settings.hf_large_model:
        read = script(__file__, "hf-read", MODEL=settings.hf_large_model)
        yield Job("hf-cache-gpu", [read], min(gpus, key=price).label)
    if settings.hf_write_role and settings.hf_model:
        role = {"role-to-assume": settings.hf_write_role, "aws-region": cluster.region}
        sign_in = {"uses": "aws-actions/configure-aws-credentials@v5", "with": role}
        steps = [sign_in, script(__file__, "hf-write", MODEL=settings.hf_model)]
        yield Job("hf-cache-write", steps, copies=2, fields={"permissions": {"id-token": "write"}})
