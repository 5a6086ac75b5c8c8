"""The trial must tell a sound janitor from each kind of faulty one, and harm no other image."""

import pytest

from osdc.agents import janitor_trial
from osdc.agents.image_cache_janitor import Janitor
from osdc.clients.cri import Image
from osdc.model.errors import OsdcError


class Node:
    """A runtime in memory, on which a faulty janitor harms nothing. An image's name is its size."""

    def __init__(self):
        self.held = {name: Image(name, (), 500, pinned=False) for name in ("busy", "cached")}

    def images(self):
        return list(self.held.values())

    def images_in_use(self):
        return {"busy"}

    def pause_image(self):
        return "pause"

    def pull_image(self, name):
        self.held[f"id-{name}"] = Image(f"id-{name}", (), int(name), pinned=False)
        return f"id-{name}"

    def remove_image(self, image_id):
        del self.held[image_id]


class Eager(Janitor):
    def check(self):
        self._limit -= 1
        super().check()


class Idle(Janitor):
    def _evict(self, images):
        pass


class SmallestFirst(Janitor):
    def _evict(self, images):
        self._runtime.remove_image(min(images, key=lambda image: image.size).id)


class Silent(Janitor):
    def check(self):
        super().check()
        self._evictions.reset()


class Reckless(Janitor):
    def check(self):
        self._runtime.images_in_use = set
        super().check()


FAULTY = dict(
    zip(janitor_trial.SCENARIOS, (Eager, Idle, SmallestFirst, Silent, Reckless), strict=True)
)


def test_the_real_janitor_passes_and_the_node_is_as_before():
    node = Node()
    verdicts = janitor_trial.trial(node, ["10", "30", "20"])
    assert set(verdicts.values()) == {janitor_trial.Verdict()}
    assert list(node.held) == ["busy", "cached"]


@pytest.mark.parametrize("scenario", FAULTY)
def test_each_scenario_catches_its_fault_without_harm(scenario, monkeypatch):
    monkeypatch.setattr(janitor_trial, "Janitor", FAULTY[scenario])
    node = Node()
    assert janitor_trial.trial(node, ["10", "30", "20"])[scenario].fault
    assert list(node.held) == ["busy", "cached"]


def test_too_few_images_are_refused_and_removed():
    node = Node()
    with pytest.raises(OsdcError, match="needs two images"):
        janitor_trial.trial(node, ["10"])
    assert list(node.held) == ["busy", "cached"]
