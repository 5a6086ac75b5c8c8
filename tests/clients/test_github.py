import socket
import time

import pytest

from osdc.clients import github
from osdc.clients.github import GitHub, GitHubError
from tests.support.github_server import HANG_UP, TOKEN, GitHubServer, Reply

BAD_GATEWAY = Reply(b"<html>", 502)


@pytest.fixture
def waits(clock):
    return clock.pauses


@pytest.fixture
def client(github_server, waits):
    github_server.release("actions/runner", "v2.334.0")
    with GitHub() as connection:
        yield connection


def test_the_latest_release_is_asked_for_with_the_token_of_the_environment(github_server, client):
    assert github.latest_release("actions/runner") == "v2.334.0"
    assert github_server.calls[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_gh_token_stands_in_for_github_token(github_server, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    monkeypatch.setenv("GH_TOKEN", "stale\n")
    with pytest.raises(GitHubError, match="Bad credentials; the token in") as error:
        github.latest_release("actions/runner")
    assert error.value.status == 401
    assert "stale" not in str(error.value)


@pytest.mark.parametrize("key", ["", "runners"])
def test_every_page_is_read(github_server, client, key):
    github_server.route("GET", "/things", lambda call: call.page(list(range(250)), key))
    assert list(client.items("/things", key, state="open")) == list(range(250))
    assert [call.query["state"] for call in github_server.calls] == ["open"] * 3


def test_the_token_follows_no_link_or_redirect_to_another_server(github_server, client):
    with GitHubServer() as other:
        other.route("GET", "/log", Reply(b"text"))
        link = {"Link": f'<{other.url}/log>; rel="next"'}
        github_server.fail_next(
            Reply([], 200, link), Reply(None, 302, {"Location": f"{other.url}/log"})
        )
        with pytest.raises(GitHubError, match="next page"):
            list(client.items("/things"))
        assert client.request("GET", "/logs").text == "text"
        assert ["Authorization" in call.headers for call in other.calls] == [False]


@pytest.mark.parametrize(
    ("failures", "expected"),
    [
        ([BAD_GATEWAY, HANG_UP, BAD_GATEWAY], [1, 2, 4]),
        ([Reply({}, 403, {"Retry-After": 7})], [7]),
        ([Reply({"message": "a secondary rate limit"}, 403), Reply({}, 429)], [60, 120]),
    ],
)
def test_a_passing_fault_is_waited_out(github_server, client, waits, failures, expected):
    github_server.fail_next(*failures)
    assert github.latest_release("actions/runner") == "v2.334.0"
    assert waits == expected


def spent(seconds):
    reset = int(time.time()) + seconds
    return Reply({}, 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": reset})


def test_the_primary_limit_is_sat_out_only_if_it_ends_soon(github_server, client, waits):
    github_server.fail_next(spent(100), spent(3000))
    with pytest.raises(GitHubError, match="rate limit is reached for"):
        github.latest_release("actions/runner")
    assert len(waits) == 1
    assert 40 < waits[0] <= 101


def test_a_write_is_repeated_only_if_it_was_refused(github_server, client):
    github_server.route("POST", "/dispatches", Reply(None, 204))
    github_server.fail_next(Reply({}, 429, {"Retry-After": 1}))
    assert client.call("POST", "/dispatches", {"ref": "main"}) is None
    github_server.fail_next(BAD_GATEWAY)
    with pytest.raises(GitHubError, match="502: Bad Gateway"):
        client.call("POST", "/dispatches", {"ref": "main"})
    assert [call.json for call in github_server.calls] == [{"ref": "main"}] * 3


def test_retries_end(waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with GitHub(url) as client, pytest.raises(GitHubError, match=url):
            client.get("/")
    assert waits == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply({"message": "Not Found"}, 404), "that the token may see it"),
        (Reply({}, 403, {"X-Accepted-GitHub-Permissions": "actions=read"}), "actions=read"),
        (Reply({"message": "No", "errors": [{"field": "a", "code": "b"}, "c"]}, 422), "No: a b: c"),
        (Reply(b"<html>"), "check GITHUB_API_URL"),
        (Reply({}), "has no tag"),
    ],
)
def test_an_error_names_its_cause(github_server, client, reply, words):
    github_server.fail_next(reply)
    with pytest.raises(GitHubError, match=words):
        github.latest_release("actions/runner")


def test_without_a_token_the_advice_is_to_set_one(github_server):
    with GitHub(token="") as client, pytest.raises(GitHubError, match="set GITHUB_TOKEN"):
        client.get("/repos/acme/private")


def test_a_malformed_address_or_token_is_refused_unsent(github_server):
    with pytest.raises(GitHubError, match="GITHUB_API_URL"):
        GitHub("localhost")
    with pytest.raises(GitHubError, match="character") as error:
        GitHub(token="top\nsecret")
    assert "secret" not in str(error.value)
