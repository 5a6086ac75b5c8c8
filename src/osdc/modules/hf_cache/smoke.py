"""Smoke check of the model cache's bucket."""

from collections.abc import Iterator

from osdc.modules.hf_cache.settings import HfCacheSettings
from osdc.modules.smoke import Problem, SmokeContext


def model_bucket(context: SmokeContext) -> Iterator[Problem]:
    """The models' bucket exists. Needs EKS."""
    bucket = context.cluster.settings(HfCacheSettings).bucket(context.cluster.id)
    if context.live.aws("s3", "head_bucket", "404", Bucket=bucket) is None:
        yield Problem(f"the bucket {bucket} does not exist")
