"""The S3 bucket that clusters and wheel builders share."""

from collections.abc import Callable, Iterator
from pathlib import Path

import boto3
from botocore.config import Config

_CONFIG = Config(
    connect_timeout=10,
    read_timeout=60,
    retries={"mode": "standard"},
    # Pods have IPv6 addresses only.
    s3={"use_dualstack_endpoint": True},
)


class Bucket:
    def __init__(self, name: str) -> None:
        self._name = name
        self._s3 = boto3.Session().client("s3", config=_CONFIG)

    def read(self, key: str) -> str:
        """Return an object's text, which is empty if S3 says that there is no such object."""
        try:
            body: bytes = self._s3.get_object(Bucket=self._name, Key=key)["Body"].read()
        except self._s3.exceptions.NoSuchKey:
            return ""
        return body.decode(errors="replace")

    def write(self, key: str, text: str) -> None:
        self._s3.put_object(
            Bucket=self._name, Key=key, Body=text.encode(), ContentType="text/plain"
        )

    def keys(self, prefix: str) -> Iterator[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
        for page in pages:
            yield from (entry["Key"] for entry in page.get("Contents", ()))

    def download(self, key: str, path: Path, on_progress: Callable[[], None]) -> None:
        body = self._s3.get_object(Bucket=self._name, Key=key)["Body"]
        with path.open("wb") as file:
            for chunk in body.iter_chunks(8 * 2**20):
                file.write(chunk)
                on_progress()
