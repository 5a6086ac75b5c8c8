"""Where the cache listens, and where its pods keep the shared files."""

NAMESPACE = "pypi-cache"
PORT = 8080
HEALTH_PORT = 8082
"""Open to every node, unlike `PORT`, so that the enforcer can tell when the cache is down."""
METRICS_PORT = 9113

DEFAULT_SLUG = "cpu"
DATA = "/data"
WHEELHOUSE = f"{DATA}/wheelhouse"
DOWNLOAD_LOGS = f"{DATA}/logs/upstream"


def service_name(slug: str) -> str:
    return f"pypi-cache-{slug}"


DEFAULT_HOST = f"{service_name(DEFAULT_SLUG)}.{NAMESPACE}.svc.cluster.local"
HEALTH_URL = f"http://{DEFAULT_HOST}:{HEALTH_PORT}/nginx-health"
