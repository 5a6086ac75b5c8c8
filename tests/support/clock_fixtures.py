import pytest

from osdc.clients import waiting


class MovedClock:
    """A pause takes no time, and is kept in `pauses`."""

    def __init__(self):
        self.pauses = []

    def now(self):
        return sum(self.pauses)

    def sleep(self, seconds):
        self.pauses.append(seconds)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(waiting, "clock", MovedClock())
    return waiting.clock
