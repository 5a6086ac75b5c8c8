import pytest


@pytest.fixture
def tiny_project(tmp_path):
    """The cluster `east`, with the runners `small` and `large` on one fleet."""
    from tests.support import capacity

    return capacity.write_project(tmp_path / "project")
