import pytest

from tests.support import projects


@pytest.fixture
def bootstrapped(aws, small_project):
    """The small project, with the state bucket of `east`."""
    assert projects.osdc("-C", small_project, "bootstrap", "east").exit_code == 0
    return small_project
