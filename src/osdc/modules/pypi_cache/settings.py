"""The block `pypi_cache`."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator

from osdc.config.settings import Settings
from osdc.config.values import Bucket, Image, InstanceTypeName, Positive, matching
from osdc.modules.pypi_cache.addresses import DEFAULT_SLUG


def _site(last_segment: str) -> AfterValidator:
    """Take the address with or without the part that the cache adds itself."""
    return AfterValidator(lambda url: url.rstrip("/").removesuffix(f"/{last_segment}"))


_ADDRESS = matching(
    r"https?://[A-Za-z0-9][A-Za-z0-9.-]{0,117}(:\d{1,5})?(/[\w./~%+-]*)?",
    "an address such as https://index.example.org, without a password or a query",
)
CudaVersion = Annotated[str, matching(r"\d{1,2}\.\d{1,2}(\.\d{1,3})?", "a version such as 12.8.1")]
PythonVersion = Annotated[str, matching(r"3\.\d{1,2}t?", "a version such as 3.12 or 3.13t")]


class PypiCacheSettings(Settings):
    """The Python package cache, and the wheels that it asks your builders for."""

    key = "pypi_cache"

    index_url: Annotated[str, _ADDRESS, _site("simple")] | None = None
    """Required. The public index: the site that serves `/simple/` and the JSON API."""
    files_url: Annotated[str, _ADDRESS, _site("packages")] | None = None
    """Required. The site that serves that index's files under `/packages/`."""
    extra_index_url: Annotated[str, _ADDRESS, _site("whl")] | None = None
    """A site with an index per CUDA version under `/whl/`. Without it, that path is empty."""
    wheel_bucket: Bucket | None = None
    """The S3 bucket of your own wheels and the wanted ones. Without it, the cache only caches."""
    cuda_versions: tuple[CudaVersion, ...] = ()
    """Each gets an index of its own beside `cpu`: 12.8.1 is `cu128`."""
    python_versions: tuple[PythonVersion, ...] = ()
    """With `wheel_bucket`: a package is wanted if it lacks a wheel for one of these."""
    target_architectures: tuple[Literal["x86_64", "aarch64"], ...] = ("x86_64", "aarch64")
    """The same for machine types."""
    target_manylinux: Annotated[str, matching(r"2_\d{1,2}", "a glibc version such as 2_28")] = (
        "2_28"
    )
    """The newest glibc that a wheel may need."""
    instance_type: InstanceTypeName = "r5d.12xlarge"
    """The cache's nodes. Each runs one pod of every index."""
    replicas: Positive = 2
    """Pods of each index."""
    nginx_image: Image = "docker.io/nginxinc/nginx-unprivileged:1.27-alpine"
    """An nginx image with the njs module."""
    pypiserver_image: Image = "docker.io/pypiserver/pypiserver:v2.4.1"
    """The image that lists and serves your own wheels."""
    exporter_image: Image = "docker.io/nginx/nginx-prometheus-exporter:1.4.1"
    """The image that exports nginx's metrics."""

    @property
    def slugs(self) -> list[str]:
        cuda = ("cu" + "".join(version.split(".")[:2]) for version in self.cuda_versions)
        return list(dict.fromkeys([DEFAULT_SLUG, *cuda]))

    @property
    def upstream_hosts(self) -> tuple[str, ...]:
        hosts = (urlsplit(url).hostname for url in (self.index_url, self.files_url) if url)
        return tuple(dict.fromkeys(filter(None, hosts)))
