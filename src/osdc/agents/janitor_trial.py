"""Put the janitor through its scenarios on a node, with a few images pulled for the purpose."""

import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from osdc.agents import upkeep
from osdc.agents.image_cache_janitor import Janitor
from osdc.clients.cri import ContainerRuntime, Image
from osdc.model.errors import OsdcError

SCENARIOS = (
    "no-eviction-under-limit",
    "eviction-above-limit",
    "largest-first",
    "metrics-move",
    "in-use-survives",
)

_LEAST_IMAGES = 2


class Settings(msgspec.Struct, rename="upper", frozen=True):
    containerd_socket: str
    trial_images: str
    report_file: str = "/dev/termination-log"


class Verdict(msgspec.Struct, omit_defaults=True, frozen=True):
    fault: str = ""
    skipped: str = ""


class _Fenced(ContainerRuntime):
    """Shows a janitor only some images, and lets it remove only the trial's own."""

    def __init__(self, runtime: ContainerRuntime, own: Sequence[Image], *others: Image) -> None:
        self._runtime = runtime
        self._own = {image.id for image in own}
        self._shown = self._own | {image.id for image in others}
        self.asked: list[str] = []

    def images(self) -> list[Image]:
        return [image for image in self._runtime.images() if image.id in self._shown]

    def images_in_use(self) -> set[str]:
        return self._runtime.images_in_use()

    def pause_image(self) -> str:
        return self._runtime.pause_image()

    def remove_image(self, image_id: str) -> None:
        self.asked.append(image_id)
        if image_id in self._own:
            self._runtime.remove_image(image_id)


def _unless(holds: object, fault: str) -> Verdict:
    return Verdict("" if holds else fault)


def _is_used(image: Image, used: set[str]) -> bool:
    return bool(used & {image.id, *image.names})


def _verdicts(runtime: ContainerRuntime, own: list[Image]) -> Iterator[Verdict]:
    """Yield a verdict for each of `SCENARIOS`, in order."""
    fenced, total = _Fenced(runtime, own), sum(image.size for image in own)
    Janitor(fenced, limit=total, target=0).check()
    yield _unless(not fenced.asked, "the janitor removed an image under the limit")

    janitor = Janitor(fenced, limit=total - 1, target=total - 1)
    janitor.check()
    left = {image.id for image in fenced.images()}
    gone = [image.size for image in own if image.id not in left]
    yield _unless(gone, "every image was still there after a check above the limit")
    largest = max(image.size for image in own)
    yield _unless(gone == [largest], f"images of {gone} bytes went, not just one of {largest}")

    wanted = {
        "gc_cycles_total": 1,
        "gc_evictions_total": 1,
        "gc_evicted_bytes_total": largest,
        "cache_size_bytes": total - largest,
    }
    read = janitor.registry.get_sample_value
    actual = {name: read(f"image_cache_janitor_{name}") for name in wanted}
    yield _unless(actual == wanted, f"the metrics are {actual}, not {wanted}")

    used = runtime.images_in_use()
    busy = [image for image in runtime.images() if _is_used(image, used) and not image.pinned]
    fenced = _Fenced(runtime, own, *busy)
    Janitor(fenced, limit=0, target=0).check()
    # A job may have ended meanwhile, which frees its image.
    used = runtime.images_in_use()
    doomed = [image.id for image in busy if image.id in fenced.asked and _is_used(image, used)]
    verdict = _unless(not doomed, f"the janitor would remove {', '.join(doomed[:3])}, in use")
    yield verdict if busy else Verdict(skipped="no container on the node uses an image")


def trial(runtime: ContainerRuntime, names: Sequence[str]) -> dict[str, Verdict]:
    def spare() -> list[Image]:
        used = {runtime.pause_image(), *runtime.images_in_use()}
        ours = (image for image in runtime.images() if pulled & {image.id, *image.names})
        return [image for image in ours if not image.pinned and not _is_used(image, used)]

    pulled: set[str] = set()
    try:
        for name in names:
            present = any(name in image.names for image in runtime.images())
            pulled.add(name if present else runtime.pull_image(name))
        if len(own := spare()) < _LEAST_IMAGES:
            raise OsdcError("the trial needs two images that no container uses; name others")
        return dict(zip(SCENARIOS, _verdicts(runtime, own), strict=True))
    finally:
        for image in spare():
            runtime.remove_image(image.id)


def report(settings: Settings) -> bool:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    runtime = ContainerRuntime(Path(settings.containerd_socket))
    verdicts = trial(runtime, settings.trial_images.split())
    Path(settings.report_file).write_bytes(msgspec.json.encode(verdicts))
    return True


if __name__ == "__main__":
    sys.exit(upkeep.run(Settings, report))
