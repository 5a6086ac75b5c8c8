import pytest


@pytest.fixture
def compacted(plain_api_server, tmp_path):
    """An API server with the compactor's objects and one managed pool, emptied after the test."""
    from tests.support.compactor_cluster import Cluster

    cluster = Cluster(plain_api_server, tmp_path)
    yield cluster
    cluster.clear()
