"""Real nginx, pypiserver and pip run the rendered pod, against a mock of the public index."""

import hashlib
import io
import json
import re
import ssl
import sys
import zipfile
from datetime import date

import pytest
import yaml

from osdc.agents.pypi_cache.wants_collector import DownloadLogs
from tests.support import hosts
from tests.support.everything import EXTRA_INDEX_HOST, FILES_HOST, INDEX_HOST, everything_bundle
from tests.support.local_pods import LocalPod
from tests.support.projects import env_of, find
from tests.support.waiting import eventually

JSON = "application/vnd.pypi.simple.v1+json"
NOBODY = 65534
CACHE_HOST = "pypi-cache-cpu.pypi-cache.svc.cluster.local"


def wheel(name, origin):
    """Return a wheel's file name and bytes. Its module says where it came from."""
    content = io.BytesIO()
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}.py", origin)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"{name}-1.0-py3-none-any.whl", content.getvalue()


class Upstream:
    """Three sites over TLS. `pages` maps `host/path` to a response."""

    def __init__(self, host):
        key, certificate = host.folder / "key.pem", host.folder / "certificate.pem"
        names = ",".join(f"DNS:{name}" for name in (INDEX_HOST, FILES_HOST, EXTRA_INDEX_HOST))
        host.shell(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock "
            f"-addext subjectAltName={names} -keyout {key} -out {certificate}"
        )
        host.replace_file("/etc/ssl/certs/ca-certificates.crt", certificate.read_text())
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)
        self._host = host
        self.pages, self.asked = {}, []
        self.start()

    def start(self):
        self.stop = self._host.serve(443, self._respond, self._tls)

    def _respond(self, request):
        self.asked.append(request.headers["Host"] + request.path)
        return self.pages.get(self.asked[-1], (404, "no"))

    def publish(self, name, **details):
        filename, content = wheel(name, "public")
        path = f"{FILES_HOST}/packages/ab/cd/{filename}"
        self.pages[path] = (200, content)
        hashes = {"sha256": hashlib.sha256(content).hexdigest()}
        self.list(
            name, [{"filename": filename, "url": f"https://{path}", "hashes": hashes, **details}]
        )

    def list(self, name, files):
        page = (200, json.dumps({"files": files}), {"Content-Type": JSON})
        self.pages[f"{INDEX_HOST}/simple/{name.replace('_', '-')}/"] = page


class Cache:
    def __init__(self, host):
        self.host = host
        # A small type without NVMe: few workers, and no free disk demanded of this machine.
        bundle = everything_bundle(
            host.folder, pypi_cache={"instance_type": "m7i.large", "cuda_versions": []}
        )
        template = find(bundle, "ConfigMap", "arc-runner-hook-small")["data"]["job-pod.yaml"]
        self.job_env = env_of(yaml.safe_load(template)["spec"]["containers"][0])
        self.upstream = Upstream(host)
        host.replace_file(
            "/etc/hosts", f"::1 kube-dns.kube-system.svc.cluster.local {CACHE_HOST}\n"
        )
        host.dns(
            {name: ["127.0.0.1", "::1"] for name in (INDEX_HOST, FILES_HOST, EXTRA_INDEX_HOST)}
        )
        self.pod = LocalPod(bundle, "Deployment", "pypi-cache-cpu", host.folder)
        assert self.pod.start(host, "folders", user=NOBODY).wait() == 0
        nginx = self.pod.start(host, "nginx", user=NOBODY)
        eventually(lambda: not nginx.running or self.get("/nginx-health"))
        assert nginx.running, nginx.output
        self.start_pypiserver()

    def start_pypiserver(self):
        self.pypiserver = self.pod.start(self.host, "pypiserver", user=NOBODY)
        eventually(lambda: not self.pypiserver.running or self.get("/health").status == 200)
        assert self.pypiserver.running, self.pypiserver.output

    def add_local(self, name):
        filename, content = wheel(name, "local")
        (self.pod.volume("data") / "wheelhouse/cpu" / filename).write_bytes(content)

    def get(self, path, accept="*/*", **more):
        return self.host.request(8080, path, {"Accept": accept}, **more)

    def install(self, *names):
        """Run pip with a job's variables, and return where each package came from."""
        target = self.host.folder / "-".join(names)
        pip = (sys.executable, "-m", "pip", "install", "--no-cache-dir", "--target", target)
        env = {"PIP_CONFIG_FILE": "/dev/null", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self.host.run(*pip, *names, env={**self.job_env, **env})
        return [(target / f"{name}.py").read_text() for name in names]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    hosts.require("nginx", "gunicorn", "openssl")
    with hosts.Host(tmp_path_factory.mktemp("cache")) as host:
        yield Cache(host)


@pytest.fixture
def without_upstream(cache):
    yield cache.upstream.stop
    cache.upstream.start()


@pytest.fixture
def without_pypiserver(cache):
    cache.pypiserver.kill()
    yield
    cache.start_pypiserver()


def test_pip_gets_local_and_public_wheels_and_only_public_ones_are_logged(cache):
    cache.add_local("ours")
    cache.add_local("rebuilt")
    cache.upstream.publish("theirs")
    cache.upstream.publish("rebuilt")
    assert cache.install("ours", "theirs", "rebuilt") == ["local", "public", "local"]
    logs = DownloadLogs(cache.pod.volume("data") / "logs/upstream")
    logged = eventually(lambda: {release.name for release in logs.releases(date.today())})
    assert logged & {"ours", "theirs", "rebuilt"} == {"theirs"}


def test_pip_gets_local_and_cached_wheels_while_the_public_index_is_down(cache, without_upstream):
    cache.upstream.publish("seen")
    (file,) = json.loads(cache.get("/simple/seen/", JSON).text)["files"]
    assert cache.get(file["url"]).status == 200
    without_upstream()
    cache.add_local("offline")
    assert cache.install("offline", "seen") == ["local", "public"]


@pytest.mark.usefixtures("without_pypiserver")
def test_pip_gets_public_wheels_and_the_pod_stays_ready_while_pypiserver_is_down(cache):
    cache.upstream.publish("online")
    cache.upstream.pages[f"{INDEX_HOST}/simple/both-down/"] = (503, "")
    assert cache.get("/simple/both-down/").status == 404
    assert cache.install("online") == ["public"]
    assert (
        cache.get(cache.pod.container("nginx")["readinessProbe"]["httpGet"]["path"]).status == 200
    )
    assert cache.get("/health").status == 502


def test_html_and_json_carry_the_same_facts_whichever_form_the_public_index_speaks(cache):
    details = {
        "requires-python": ">=3.9,<4",
        "yanked": 'a "bad" é',
        "core-metadata": {"sha256": "0"},
    }
    cache.upstream.publish("as_json", **details)
    from_json = json.loads(cache.get("/simple/As.JSON/", JSON).text)
    html = cache.get("/simple/as-json/", f"text/html, {JSON};q=0.5")
    assert html.headers["Content-Type"].startswith("text/html")
    assert from_json["files"][0]["url"].startswith("/packages/ab/")
    assert from_json["files"][0].items() >= details.items()

    cache.upstream.pages[f"{INDEX_HOST}/simple/as-html/"] = (200, html.text)
    assert json.loads(cache.get("/simple/as-html", JSON).text)["files"] == from_json["files"]


def test_a_local_build_keeps_the_releases_limits_but_not_the_public_files_hashes(cache):
    cache.upstream.publish("limited", **{"requires-python": ">=3.12", "core-metadata": True})
    cache.add_local("limited")
    (file,) = json.loads(cache.get("/simple/limited/", JSON).text)["files"]
    assert (file["requires-python"], "core-metadata" in file) == (">=3.12", False)
    stored = cache.pod.volume("data") / "wheelhouse/cpu" / file["filename"]
    assert file["hashes"] == {"sha256": hashlib.sha256(stored.read_bytes()).hexdigest()}


def test_a_local_version_can_be_downloaded_by_its_link(cache):
    name = "kernels-1.0+cu128-py3-none-any.whl"
    (cache.pod.volume("data") / "wheelhouse/cpu" / name).write_text("built")
    (file,) = json.loads(cache.get("/simple/kernels/", JSON).text)["files"]
    assert (file["filename"], cache.get(file["url"]).text) == (name, "built")


def test_a_project_with_thousands_of_files_is_listed_whole_and_fetched_once(cache):
    files = [
        {"filename": f"big-{n}.tar.gz", "url": f"/packages/ab/{'c' * 400}", "hashes": {}}
        for n in range(10_000)
    ]
    cache.upstream.list("big", files)
    assert len(json.loads(cache.get("/simple/big/", JSON).text)["files"]) == 10_000
    assert len(re.findall("<a ", cache.get("/simple/big/").text)) == 10_000
    assert cache.upstream.asked.count(f"{INDEX_HOST}/simple/big/") == 1


@pytest.mark.parametrize("answer", [(503, "busy"), (200, '{"files": [')])
def test_a_broken_public_answer_leaves_the_local_wheels(cache, answer):
    name = f"broken{answer[0]}"
    cache.upstream.pages[f"{INDEX_HOST}/simple/{name}/"] = answer
    assert cache.get(f"/simple/{name}-nowhere/").status == 404
    cache.add_local(name)
    assert f"{name}-1.0" in cache.get(f"/simple/{name}/").text


def test_the_extra_index_is_cached_and_its_errors_let_clients_move_on(cache):
    archive = "/whl/cpu/big-1.0%2Bcpu-py3-none-any.whl"
    site, pages = EXTRA_INDEX_HOST, cache.upstream.pages
    link = f'<a href="https://{site}{archive}">'
    pages[f"{site}/whl/cpu/big/"] = (200, link, {"Content-Type": "text/html"})
    pages[site + archive] = (200, "wheel")
    pages[f"{site}/whl/cpu/denied/"] = (403, "")
    pages[f"{site}/whl/cpu/failing/"] = (500, "")
    assert cache.get("/whl/cpu/big/").text == f'<a href="{archive}">'
    assert [cache.get(archive).headers["X-Cache-Status"] for _ in range(2)] == ["MISS", "HIT"]
    assert [cache.get(f"/whl/cpu/{name}/").status for name in ("denied", "failing")] == [404, 404]


def test_other_archives_and_the_root_listing_come_from_the_public_index(cache):
    cache.upstream.pages[f"{INDEX_HOST}/packages/source/o/old/old-1.0.tar.gz"] = (200, "source")
    cache.upstream.pages[f"{INDEX_HOST}/simple/"] = (200, "everything")
    assert cache.get("/packages/source/o/old/old-1.0.tar.gz").text == "source"
    assert cache.get("/simple/").text == "everything"


def test_jobs_can_only_read_and_the_open_port_serves_no_package(cache):
    assert cache.get("/", method="POST").status == 405
    assert cache.get("/_local/ours").status == 404
    statuses = [
        cache.host.request(8082, path).status
        for path in ("/nginx-health", "/stub_status", "/simple/ours/")
    ]
    assert statuses == [200, 200, 404]
