"""Purge the cached repositories that pods fail to pull because Harbor's copy is corrupt."""

import json
import re
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Annotated
from urllib.parse import quote

import httpx
import msgspec

from osdc.agents import upkeep
from osdc.agents.upkeep import log
from osdc.clients.kube import kinds
from osdc.model.kube.pods import UNFINISHED, Pod

_PULL_FAILURES = {"ImagePullBackOff", "ErrImagePull"}
_CORRUPTION = re.compile(
    "failed size validation|failed precondition|unexpected content digest|failed to copy"
)
_COMPONENT = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
# Anyone who can start a job chooses an image, so only a well-formed name may reach a URL.
_IMAGE = re.compile(
    r"(?:(?P<host>[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+|localhost)/)?"
    rf"(?P<path>{_COMPONENT}(?:/{_COMPONENT})*)(?::[\w.-]+)?(?:@[\w:]+)?",
    re.ASCII,
)
_DOCKER_HUB = "docker.io"
_DOCKER_HUB_ALIASES = {None, "index.docker.io", "registry-1.docker.io"}
_TIMEOUT_SECONDS = 10
_ATTEMPTS = 2


class Settings(msgspec.Struct, rename="upper", frozen=True):
    harbor_url: Annotated[str, msgspec.Meta(pattern="^https?://")]
    harbor_admin_password: str
    proxy_projects: str
    """A JSON object from each cached registry to its project."""
    min_pod_age_seconds: Annotated[int, msgspec.Meta(ge=0)] = 120
    dry_run: bool = False

    def __post_init__(self) -> None:
        if not isinstance(json.loads(self.proxy_projects), dict):
            raise ValueError("PROXY_PROJECTS is not a JSON object")


def _corrupt_images(pod: Pod) -> Iterator[str]:
    for container in pod.containers:
        waiting = container.state.waiting
        if waiting and waiting.reason in _PULL_FAILURES and _CORRUPTION.search(waiting.message):
            yield container.image


def cached_repository(image: str, projects: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the project and the repository that cache an image, if any do."""
    match = _IMAGE.fullmatch(image)
    if not match:
        return None
    host = _DOCKER_HUB if match["host"] in _DOCKER_HUB_ALIASES else match["host"]
    path = match["path"]
    if host == _DOCKER_HUB and "/" not in path:
        path = f"library/{path}"
    return (projects[host], path) if host in projects else None


def _purge(settings: Settings, project: str, repository: str) -> bool:
    # Harbor decodes the name twice. Each request stands alone, as a cookie would need a CSRF token.
    name = quote(quote(repository, safe=""), safe="")
    url = f"{settings.harbor_url.rstrip('/')}/api/v2.0/projects/{project}/repositories/{name}"
    for _ in range(_ATTEMPTS):
        try:
            response = httpx.delete(
                url, auth=("admin", settings.harbor_admin_password), timeout=_TIMEOUT_SECONDS
            )
        except httpx.HTTPError as error:
            cause = str(error)
            continue
        if response.status_code in (200, 404):
            log.info("purged %s/%s", project, repository)
            return True
        cause = f"Harbor answered {response.status_code}"
        if not response.is_server_error:
            break
    log.error("cannot purge %s/%s: %s", project, repository, cause)
    return False


def recover(settings: Settings) -> bool:
    """Purge each affected repository once. The kubelet's next pull refills it."""
    with upkeep.connect() as client:
        pods = client.list_as(Pod, kinds.POD, fields=UNFINISHED)
    projects = json.loads(settings.proxy_projects)
    corrupt = sorted(
        {
            repository
            for pod in pods
            if pod.metadata.age(time.time()) >= settings.min_pod_age_seconds
            for image in _corrupt_images(pod)
            if (repository := cached_repository(image, projects))
        }
    )
    log.info("pods read: %d; corrupt repositories: %d", len(pods), len(corrupt))
    if settings.dry_run:
        for project, name in corrupt:
            log.info("would purge %s/%s", project, name)
        return True
    outcomes = [_purge(settings, project, name) for project, name in corrupt]
    return all(outcomes)


if __name__ == "__main__":
    sys.exit(upkeep.run(Settings, recover))
