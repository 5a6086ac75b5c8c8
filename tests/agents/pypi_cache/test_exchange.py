"""The collector and the syncer, against moto's S3 and a mock of the index's JSON API."""

import json
import os
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from botocore.exceptions import ClientError

from osdc.agents.pypi_cache import wheel_syncer
from osdc.agents.pypi_cache.bucket import Bucket
from osdc.agents.pypi_cache.wants_collector import Collector, DownloadLogs
from osdc.agents.pypi_cache.wheels import Matrix
from tests.support import hosts
from tests.support.everything import everything_bundle
from tests.support.local_pods import LocalPod
from tests.support.waiting import eventually

NOW = datetime.now(UTC)
HEADER = "# matrix: py3.12 x86_64 manylinux_2_28\n"
WHEEL = "ours-1.0-py3-none-any.whl"


@pytest.fixture
def bucket(aws, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    aws.client("s3").create_bucket(Bucket="acme-wheels")
    return Bucket("acme-wheels")


@pytest.fixture
def index():
    """`files` gives each project's file names, or a status to fail with."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("/")[2]
            server.asked.append(name)
            files = server.files.get(name, 404)
            if isinstance(files, int):
                return self.send_error(files)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps({"urls": [{"filename": f} for f in files]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.files = {"pure": ["pure-1-py3-none-any.whl"], "source": ["source-1.tar.gz"]}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def log_downloads(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{NOW.isoformat()} /packages/ab/{name}-1.tar.gz\n" for name in names)
    (folder / f"fallback.{NOW.date()}.log").write_text(lines)


@pytest.fixture
def collector(bucket, index, tmp_path):
    log_downloads(tmp_path, "pure", "source", "unknown", "Always_Built")
    matrix = Matrix(("3.12",), ("x86_64",), "2_28")
    with httpx.Client(base_url=index.url) as client:
        yield Collector("east", matrix, DownloadLogs(tmp_path), bucket, client, lambda: None)


def test_releases_without_wheels_are_wanted_and_the_index_is_not_asked_twice(
    collector, bucket, index
):
    bucket.write("needbuild.txt", "# ours\nalways.built  # slow upstream\n")
    for _ in range(2):
        collector.collect(NOW)
    assert bucket.read("wants/east.txt") == "always-built==1\nsource==1\n"
    assert bucket.read("prebuilt-cache.txt") == f"{HEADER}pure==1\n"
    assert index.asked == ["pure", "source", "unknown"]

    index.files["source"].append("source-1-cp39-abi3-manylinux1_x86_64.whl")
    collector.collect(NOW + timedelta(hours=1))
    assert bucket.read("wants/east.txt") == "always-built==1\n"
    assert index.asked.count("pure") == 1


@pytest.mark.parametrize(("header", "wanted"), [(HEADER, ""), ("# matrix: old\n", "source==1\n")])
def test_what_other_clusters_learnt_counts_only_for_the_same_targets(
    collector, bucket, header, wanted
):
    bucket.write("prebuilt-cache.txt", f"{header}source==1\n")
    collector.collect(NOW)
    assert bucket.read("wants/east.txt") == wanted


def test_a_failed_lookup_leaves_the_last_list(collector, bucket, index):
    bucket.write("wants/east.txt", "earlier==1\n")
    index.files["unknown"] = 503
    with pytest.raises(httpx.HTTPStatusError):
        collector.collect(NOW)
    assert bucket.read("wants/east.txt") == "earlier==1\n"


@pytest.mark.usefixtures("bucket")
def test_a_missing_bucket_is_not_an_empty_file():
    with pytest.raises(ClientError):
        Bucket("no-such-bucket").read("needbuild.txt")


def test_the_syncer_adds_only_missing_wheels_and_only_inside_their_folder(bucket, tmp_path):
    house = tmp_path / "house"
    (house / "cpu").mkdir(parents=True)
    for name in ("kept-1.whl", "only_here-1.whl"):
        (house / "cpu" / name).write_text("old")
    too_long = f"{'a' * 300}.whl"
    for name in (too_long, WHEEL, "kept-1.whl", "deep/../../../out.whl", ".hidden.whl", "notes"):
        bucket.write(f"cpu/{name}", "new")
    bucket.write(f"cu999/{WHEEL}", "new")
    wheel_syncer.sync(bucket, house, ["cpu", "cu128"], tmp_path / "beat")
    files = {
        str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.rglob("*") if p.is_file()
    }
    assert files == {
        "beat": "",
        "house/cpu/kept-1.whl": "old",
        "house/cpu/only_here-1.whl": "old",
        f"house/cpu/{WHEEL}": "new",
    }


def test_both_rendered_agents_do_their_job_and_pass_liveness_until_they_fall_silent(
    bucket, index, tmp_path
):
    bundle = everything_bundle(tmp_path, pypi_cache={"index_url": index.url})
    data = tmp_path / "data"
    log_downloads(data / "logs/upstream", "source")
    bucket.write(f"cu128/{WHEEL}", "built")
    jobs = {
        "wants-collector": lambda: bucket.read("wants/east.txt") == "source==1\n",
        "wheel-syncer": (data / "wheelhouse/cu128" / WHEEL).exists,
    }
    for name, is_done in jobs.items():
        pod = LocalPod(bundle, "Deployment", f"pypi-{name}", tmp_path / name, {"data": data})
        arguments, env, _ = pod.prepare(name)
        env = {**os.environ, **env, "PATH": hosts.PATH}
        agent = hosts.Process(arguments, tmp_path / f"{name}.log", env)
        try:
            eventually(is_done)
        finally:
            agent.stop()
        assert agent.popen.returncode == 0, agent.output

        probe, _, _ = pod.prepare(name, pod.container(name)["livenessProbe"]["exec"]["command"])
        assert subprocess.call(probe, env=env) == 0
        os.utime(pod.volume("scratch") / "heartbeat", (0, NOW.timestamp() - 601))
        assert subprocess.call(probe, env=env) == 1
