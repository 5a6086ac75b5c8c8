import socket
import threading

import pytest

from osdc.agents.image_cache_janitor import Janitor
from osdc.clients.cri import ContainerRuntime, Image
from osdc.clients.grpc import GrpcError, encode_field
from tests.support.projects import find
from tests.support.rendered_agents import process_of, render_everything
from tests.support.system_programs import finished


@pytest.fixture(scope="module")
def daemon_set(tmp_path_factory):
    bundle = render_everything(tmp_path_factory.mktemp("everything"))
    return find(bundle, "DaemonSet", "image-cache-janitor")


@pytest.fixture
def listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        yield server


def answer_once(listener, message, cut=None):
    """Play a runtime, for answers that this containerd does not give."""

    def frame(kind, flags, payload):
        return len(payload).to_bytes(3) + bytes([kind, flags, 0, 0, 0, 1]) + payload

    def serve():
        with listener.accept()[0] as connection:
            data = frame(0, 0, b"\0" + len(message).to_bytes(4) + message)
            connection.sendall((data + frame(1, 5, b""))[:cut])
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass

    threading.Thread(target=serve, daemon=True).start()


def test_images_in_use_are_read_from_all_three_fields_of_a_container(listener):
    unknown = bytes([20 << 3 & 127 | 129, 1, *range(8)]) + bytes([15 << 3 | 5, *range(4)])
    container = encode_field(4, encode_field(1, b"name")) + encode_field(5, b"ref") + unknown
    answer_once(
        listener, encode_field(1, container) + encode_field(1, encode_field(10, b"i" * 200))
    )
    assert ContainerRuntime("socket").images_in_use() == {"name", "ref", "i" * 200}


def test_a_pause_image_that_cannot_be_told_is_an_error_and_no_pod_means_none(listener):
    answer_once(listener, b"")
    assert ContainerRuntime("socket").pause_image() == ""
    answer_once(listener, encode_field(1, encode_field(1, b"silent")))
    with pytest.raises(GrpcError, match="which image is the pause image"):
        ContainerRuntime("socket", timeout=1).pause_image()


def test_an_answer_that_breaks_off_or_never_comes_is_an_error(listener):
    answer_once(listener, encode_field(1, encode_field(5, b"ref")), cut=16)
    with pytest.raises(GrpcError, match="too early"):
        ContainerRuntime("socket").images_in_use()
    with pytest.raises(GrpcError, match="timed out"):
        ContainerRuntime("socket", timeout=0.05).images()


class Runtime:
    def __init__(self, **sizes):
        self.held = {n: Image(n, (f"{n}:tag",), size, n == "pinned") for n, size in sizes.items()}

    def images(self):
        return list(self.held.values())

    def images_in_use(self):
        return {"used", "named:tag"}

    def pause_image(self):
        return "pause:tag"

    def remove_image(self, image_id):
        if image_id == "stuck":
            raise GrpcError("refused")
        del self.held[image_id]


def test_pinned_pause_used_and_stuck_images_stay_and_the_next_largest_go_instead():
    runtime = Runtime(
        pinned=50, pause=45, used=40, named=35, stuck=30, large=20, middle=10, small=5
    )
    janitor = Janitor(runtime, limit=225, target=205)
    janitor.check()
    assert list(runtime.held) == ["pinned", "pause", "used", "named", "stuck", "small"]
    assert janitor.registry.get_sample_value("image_cache_janitor_gc_eviction_errors_total") == 1


def test_nothing_goes_at_the_limit_and_a_target_out_of_reach_is_logged(caplog):
    runtime = Runtime(used=90, small=10)
    Janitor(runtime, limit=100, target=50).check()
    assert len(runtime.held) == 2
    Janitor(runtime, limit=99, target=50).check()
    assert list(runtime.held) == ["used"]
    assert "above the target" in caplog.text


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CHECK_INTERVAL_SECONDS": "0.01"}, "no answer from"),
        ({"IMAGE_CACHE_TARGET_GI": "501"}, "is above IMAGE_CACHE_LIMIT_GI"),
        ({"IMAGE_CACHE_LIMIT_GI": "lots"}, "IMAGE_CACHE_LIMIT_GI"),
    ],
)
def test_a_lost_socket_or_a_bad_setting_ends_it(daemon_set, tmp_path, variables, message):
    command, env = process_of(daemon_set, CONTAINERD_SOCKET="absent", METRICS_PORT="0", **variables)
    result = finished(command, env=env, cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
