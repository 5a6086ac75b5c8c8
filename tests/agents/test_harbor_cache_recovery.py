"""The rendered job on a real API server under its own ServiceAccount. Harbor is a mock."""

import base64

import pytest

from osdc.agents.harbor_cache_recovery import cached_repository
from osdc.clients.kube import kinds
from osdc.modules import objects
from osdc.modules.harbor.registries import REGISTRIES
from tests.support.projects import find
from tests.support.rendered_agents import grant_access, render_everything, run_job
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.scripted_server import HANG_UP, scripted_server

PASSWORD = "dummy-password"
CORRUPT = "failed to pull and unpack image: failed size validation: 1 != 2"
PURGED = [
    "/api/v2.0/projects/dockerhub-cache/repositories/library%252Falpine",
    "/api/v2.0/projects/ghcr-cache/repositories/acme%252Ftools%252Fbuild",
]


def waiting_pod(client, name, image, message, reason="ImagePullBackOff", init=False):
    containers = [{"name": "main", "image": image}]
    spec = {"containers": containers, "initContainers": [{"name": "init", "image": image}]}
    client.create(objects.manifest("v1", "Pod", name, "default", spec=spec))
    state = {"waiting": {"reason": reason, "message": message}}
    status = {"name": "init" if init else "main", "image": image, "state": state}
    change = {"status": {"initContainerStatuses" if init else "containerStatuses": [status]}}
    client.patch(kinds.POD, name, change, "default", subresource="status")


@pytest.fixture(scope="module")
def recover(tmp_path_factory):
    bundle = render_everything(tmp_path_factory.mktemp("everything"))
    with sandbox_in(tmp_path_factory.mktemp("sandbox"), "api-server", real_crds=False) as sandbox:
        grant_access(sandbox, bundle, "harbor-cache-recovery")
        client = sandbox.client
        waiting_pod(client, "one", "alpine:3", CORRUPT)
        waiting_pod(client, "same-repository", "docker.io/library/alpine:4", CORRUPT)
        waiting_pod(client, "init", "ghcr.io/acme/tools/build", CORRUPT, "ErrImagePull", init=True)
        waiting_pod(client, "misspelt", "quay.io/acme/absent", "not found")
        waiting_pod(client, "crashing", "quay.io/acme/crash", CORRUPT, "CrashLoopBackOff")
        waiting_pod(client, "uncached", "registry.example.org/acme/app", CORRUPT)

        def run(*script, **variables):
            with scripted_server(*script) as harbor:
                usual = {"MIN_POD_AGE_SECONDS": "0", "HARBOR_ADMIN_PASSWORD": PASSWORD}
                job = find(bundle, "CronJob", "harbor-cache-recovery")
                result = run_job(sandbox, job, HARBOR_URL=harbor.url, **{**usual, **variables})
            assert PASSWORD not in result.stdout + result.stderr
            assert len(client.list_metadata(kinds.POD)) == 6
            return result, harbor.requests

        yield run


def test_each_corrupt_repository_is_purged_once_as_admin_and_without_cookies(recover):
    result, requests = recover(200, 404)
    assert result.returncode == 0
    assert [(r.method, r.path) for r in requests] == [("DELETE", path) for path in PURGED]
    credentials = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
    assert requests[1].headers["Authorization"] == f"Basic {credentials}"
    assert "Cookie" not in requests[1].headers


def test_a_passing_fault_is_tried_once_more(recover):
    result, requests = recover(HANG_UP, 200, 503, 200)
    assert (result.returncode, len(requests)) == (0, 4)


def test_a_refused_purge_fails_the_run_but_not_the_other_purges(recover):
    result, requests = recover(401)
    assert (result.returncode, [r.path for r in requests]) == (1, PURGED)
    assert "Harbor answered 401" in result.stderr


@pytest.mark.parametrize(
    ("variables", "code", "message"),
    [
        ({"DRY_RUN": "true"}, 0, "would purge dockerhub-cache/library/alpine"),
        ({"MIN_POD_AGE_SECONDS": "3600"}, 0, "corrupt repositories: 0"),
        ({"PROXY_PROJECTS": "[]"}, 1, "PROXY_PROJECTS"),
    ],
)
def test_a_dry_run_young_pods_and_bad_settings_purge_nothing(recover, variables, code, message):
    result, requests = recover(**variables)
    assert (result.returncode, requests) == (code, [])
    assert message in result.stderr


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("alpine", "dockerhub-cache/library/alpine"),
        ("python:3.12", "dockerhub-cache/library/python"),
        ("acme/app:1.2", "dockerhub-cache/acme/app"),
        ("index.docker.io/alpine", "dockerhub-cache/library/alpine"),
        (f"registry.k8s.io/pause:3@sha256:{'0' * 64}", "k8s-cache/pause"),
        ("public.ecr.aws/docker/library/alpine", "ecr-public-cache/docker/library/alpine"),
        ("harbor:30002/osdc/agent:1", None),
        ("localhost/app", None),
        ("ghcr.io.example.org/acme/app", None),
        ("ghcr.io/..", None),
        ("ghcr.io/acme/app?all", None),
        ("", None),
    ],
)
def test_an_image_maps_to_the_repository_that_caches_it(image, expected):
    found = cached_repository(image, {r.host: r.project for r in REGISTRIES})
    assert (found and "/".join(found)) == expected
