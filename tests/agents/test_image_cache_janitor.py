import pytest

from osdc.agents.image_cache_janitor import Janitor
from osdc.clients.cri import CriError, Image
from tests.support.projects import find
from tests.support.rendered_agents import process_of, render_everything
from tests.support.system_programs import finished


@pytest.fixture(scope="module")
def daemon_set(tmp_path_factory):
    bundle = render_everything(tmp_path_factory.mktemp("everything"))
    return find(bundle, "DaemonSet", "image-cache-janitor")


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
            raise CriError("refused")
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
