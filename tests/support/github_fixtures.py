import pytest

from tests.support.github_server import GitHubServer


@pytest.fixture
def github_server(monkeypatch):
    """A mock GitHub, which GITHUB_API_URL and GITHUB_TOKEN point at."""
    with GitHubServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
