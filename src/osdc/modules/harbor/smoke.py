"""Smoke checks of what Harbor needs in order to start again."""

from collections.abc import Iterator

from osdc.modules.harbor import registries
from osdc.modules.smoke import Problem, SmokeContext, missing_secrets


def harbor_secrets(context: SmokeContext) -> Iterator[Problem]:
    """Harbor's admin, database and S3 Secrets exist. Needs EKS."""
    context.live.require_eks("AWS")
    wanted = (registries.ADMIN_SECRET, registries.DATABASE_SECRET, registries.S3_SECRET)
    yield from missing_secrets(context, registries.NAMESPACE, wanted)


def image_mirrors(context: SmokeContext) -> Iterator[Problem]:
    """ECR holds Harbor's own images. Needs EKS."""
    for name in registries.BOOTSTRAP_IMAGES:
        repository, tag = f"{registries.MIRROR_PATH}/{name}", registries.IMAGE_TAG
        found = context.live.aws(
            "ecr",
            "batch_get_image",
            "RepositoryNotFoundException",
            repositoryName=repository,
            imageIds=[{"imageTag": tag}],
        )
        if not found or not found["images"]:
            yield Problem(f"ECR lacks {repository}:{tag}, so Harbor cannot start on a new node")
