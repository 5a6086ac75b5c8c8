"""What Harbor caches, where it answers, and the images that it needs to start."""

from typing import NamedTuple

NAMESPACE = "harbor-system"
NODE_PORT = 30002
NODE_ADDRESS = f"harbor:{NODE_PORT}"
"""On a node, where `harbor` is a hosts entry for the node itself."""
SERVICE_HOST = f"harbor.{NAMESPACE}.svc.cluster.local"

OWN_PROJECT = "osdc"
ADMIN_SECRET = "harbor-admin-password"
DATABASE_SECRET = "harbor-db-password"
PASSWORD_KEY = "password"
S3_SECRET = "harbor-s3-credentials"


class Registry(NamedTuple):
    host: str
    endpoint: str
    url: str
    project: str
    type: str = "docker-registry"
    credentials_secret: str = ""
    """An optional Secret of the user's, with the keys `username` and `token`."""


REGISTRIES = (
    Registry(
        "docker.io",
        "dockerhub",
        "https://hub.docker.com",
        "dockerhub-cache",
        "docker-hub",
        "harbor-dockerhub-credentials",
    ),
    Registry(
        "ghcr.io",
        "ghcr",
        "https://ghcr.io",
        "ghcr-cache",
        credentials_secret="harbor-github-credentials",
    ),
    Registry("public.ecr.aws", "ecr-public", "https://public.ecr.aws", "ecr-public-cache"),
    Registry("nvcr.io", "nvcr", "https://nvcr.io", "nvcr-cache"),
    Registry("registry.k8s.io", "k8s-registry", "https://registry.k8s.io", "k8s-cache"),
    Registry("quay.io", "quay", "https://quay.io", "quay-cache"),
)

CHART_VERSION = "1.18.2"
IMAGE_TAG = "v2.14.2"
MIRROR_PATH = "mirror/goharbor"
BOOTSTRAP_IMAGES = (
    "harbor-core",
    "harbor-db",
    "harbor-exporter",
    "harbor-jobservice",
    "harbor-portal",
    "harbor-registryctl",
    "nginx-photon",
    "redis-photon",
    "registry-photon",
)
"""Harbor cannot cache itself, so these are copied to ECR under `MIRROR_PATH`."""
