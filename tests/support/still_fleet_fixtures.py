import pytest

from tests.support import still_fleet


@pytest.fixture(scope="module")
def still_cluster(tmp_path_factory):
    with still_fleet.deployed(tmp_path_factory.mktemp("still")) as cluster:
        yield cluster


@pytest.fixture
def east(still_cluster):
    """A healthy cluster where nothing moves. What the test poses is taken back afterwards."""
    yield still_cluster
    still_cluster.undo()
