"""Keep a node's container images under a limit by removing the largest unused ones."""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from osdc.agents import upkeep
from osdc.agents.upkeep import log
from osdc.clients import waiting
from osdc.clients.cri import ContainerRuntime, CriError, Image
from osdc.model.kube.quantities import GI, readable_bytes

_PREFIX = "image_cache_janitor"
# A restarted containerd has a new socket, which only a restarted container gets to see.
_FAILURES_BEFORE_EXIT = 3

AboveZero = Annotated[float, msgspec.Meta(gt=0, lt=2**31)]


class Settings(msgspec.Struct, rename="upper", frozen=True):
    containerd_socket: str
    image_cache_limit_gi: AboveZero = 500
    image_cache_target_gi: AboveZero = 400
    check_interval_seconds: AboveZero = 300
    metrics_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 9103

    def __post_init__(self) -> None:
        if self.image_cache_target_gi > self.image_cache_limit_gi:
            raise ValueError("IMAGE_CACHE_TARGET_GI is above IMAGE_CACHE_LIMIT_GI")


class Janitor:
    def __init__(self, runtime: ContainerRuntime, limit: int, target: int) -> None:
        self._runtime = runtime
        self._limit = limit
        self._target = target
        self.registry = CollectorRegistry()
        gauge = partial(Gauge, namespace=_PREFIX, registry=self.registry)
        counter = partial(Counter, namespace=_PREFIX, registry=self.registry)
        self._size = gauge("cache_size_bytes", "Size of all images")
        self._count = gauge("cache_image_count", "Number of images")
        self._last_cycle = gauge("last_cycle_timestamp", "When the last check ended")
        gauge("cache_limit_bytes", "Size above which images are removed").set(limit)
        gauge("cache_target_bytes", "Size at which removal stops").set(target)
        self._cycles = counter("gc_cycles", "Checks that found the cache above its limit")
        self._evictions = counter("gc_evictions", "Images removed")
        self._errors = counter("gc_eviction_errors", "Removals that failed")
        self._freed = counter("gc_evicted_bytes", "Size of the images removed")

    def check(self) -> None:
        images = self._runtime.images()
        if _total(images) > self._limit:
            self._cycles.inc()
            self._evict(images)
            images = self._runtime.images()
        self._size.set(_total(images))
        self._count.set(len(images))
        self._last_cycle.set_to_current_time()

    def _evict(self, images: list[Image]) -> None:
        size, pause = _total(images), self._runtime.pause_image()
        for image in sorted(images, key=lambda image: -image.size):
            if size <= self._target:
                return
            # containerd removes an image from under its containers, and a removal can take minutes.
            if image.pinned or {pause, *self._runtime.images_in_use()} & {image.id, *image.names}:
                continue
            name = (*image.names, image.id)[0]
            try:
                self._runtime.remove_image(image.id)
            except CriError as error:
                self._errors.inc()
                log.warning("cannot remove %s: %s", name, error)
            else:
                size -= image.size
                self._evictions.inc()
                self._freed.inc(image.size)
                log.info("removed %s (%s)", name, readable_bytes(image.size))
        if size > self._target:
            log.warning("%s of images stay, above the target", readable_bytes(size))


def _total(images: list[Image]) -> int:
    return sum(image.size for image in images)


def serve(settings: Settings) -> bool:
    """Check until SIGTERM, or until the runtime has been out of reach for several checks."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    janitor = Janitor(
        ContainerRuntime(Path(settings.containerd_socket)),
        limit=int(settings.image_cache_limit_gi * GI),
        target=int(settings.image_cache_target_gi * GI),
    )
    start_http_server(settings.metrics_port, "::", janitor.registry)
    failures = 0
    for _ in waiting.rounds(every=settings.check_interval_seconds):
        try:
            janitor.check()
            failures = 0
        except CriError as error:
            log.error("%s", error)
            failures += 1
            if failures == _FAILURES_BEFORE_EXIT:
                break
    return False


if __name__ == "__main__":
    sys.exit(upkeep.run(Settings, serve))
