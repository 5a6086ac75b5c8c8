import pytest

from osdc.modules import registry, rendering
from tests.support import projects


@pytest.fixture
def small_project(tmp_path):
    """An editable copy of a valid project with the clusters `east` and `west`."""
    return projects.copy_project(projects.SMALL, tmp_path / "project")


@pytest.fixture(scope="session")
def fleet():
    """PyTorch's project folder, loaded."""
    return registry.load_project(projects.shared("pytorch-fleet"))


@pytest.fixture(scope="session")
def fleet_bundles(fleet):
    return {name: rendering.render(fleet, fleet.cluster(name)) for name in fleet.sources}
