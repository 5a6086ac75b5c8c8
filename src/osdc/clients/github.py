"""GitHub's REST API: paging, rate limits and retries as GitHub documents them."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

import httpx

import osdc
from osdc.clients import variables, waiting
from osdc.model import progress
from osdc.model.errors import OsdcError
from osdc.model.kube import times

PUBLIC_API = "https://api.github.com"
PAGE_SIZE = 100

_ATTEMPTS = 5
_TIME_LIMIT = httpx.Timeout(30, connect=10)
_SECONDARY_LIMIT_WAIT = 60
_REPEATABLE = {"GET", "HEAD", "PUT", "DELETE"}
_TOKEN_VARIABLES = "GITHUB_TOKEN or GH_TOKEN"

Parameters = Mapping[str, str | int]


class GitHubError(OsdcError):
    """`status` is 0 if GitHub gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    """A connection. The address and the token default to those of the environment.

    `max_wait` is the longest rate limit, in seconds, to sit out rather than fail.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, max_wait: float = 120
    ) -> None:
        self.url = (url or variables.GITHUB_API_URL.text or PUBLIC_API).rstrip("/")
        if not self.url.startswith(("https://", "http://")):
            raise GitHubError(f"GITHUB_API_URL is {self.url!r}; set it to a URL like {PUBLIC_API}")
        if token is None:
            token = variables.github_token()
        token = token.strip()
        # The HTTP library would quote a malformed header, token and all, in its error.
        if not (token.isascii() and token.isprintable()):
            raise GitHubError(f"{_TOKEN_VARIABLES} holds a character that no token has")
        self.has_token = bool(token)
        self._max_wait = max_wait
        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": f"osdc/{osdc.__version__}",
            **({"Authorization": f"Bearer {token}"} if token else {}),
        }
        # A renamed repository redirects, and so do logs; httpx keeps the token from other hosts.
        self._http = httpx.Client(
            base_url=self.url, headers=headers, timeout=_TIME_LIMIT, follow_redirects=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, *, params: Parameters | None = None, json: object = None
    ) -> httpx.Response:
        """Return a successful response. A write that may have happened is never repeated."""
        attempt = 0
        while True:
            attempt += 1
            repeatable = method in _REPEATABLE
            wait: float | None = 2 ** (attempt - 1)
            try:
                response = self._http.request(method, path, params=params, json=json)
            except httpx.RequestError as cause:
                error = GitHubError(f"no answer from GitHub at {self.url}: {cause}")
                repeatable = repeatable or isinstance(cause, httpx.ConnectError)
            else:
                if response.is_success:
                    return response
                if (limit := _rate_limit_wait(response, attempt)) is not None:
                    error, wait, repeatable = self._rate_limited(response, limit), limit, True
                else:
                    error = self._refusal(response)
                    wait = wait if response.is_server_error else None
            if wait is None or wait > self._max_wait or not repeatable or attempt == _ATTEMPTS:
                raise error
            progress.say(f"{error}; trying again in {times.readable_duration(wait)}")
            waiting.clock.sleep(wait)

    def call(
        self, method: str, path: str, json: object = None, *, params: Parameters | None = None
    ) -> Any:
        """Return the JSON of the answer, or None if it has no body."""
        return self._json(self.request(method, path, params=params, json=json))

    def get(self, path: str, **params: str | int) -> Any:
        return self.call("GET", path, params=params or None)

    def pages(self, path: str, **params: str | int) -> Iterator[Any]:
        """Yield each page's JSON, following the `Link` header."""
        response = self.request("GET", path, params={"per_page": PAGE_SIZE, **params})
        yield self._json(response)
        while following := response.links.get("next", {}).get("url"):
            if not following.startswith(f"{self.url}/"):
                raise GitHubError(f"the next page of {path} is not at {self.url}: {following}")
            response = self.request("GET", following)
            yield self._json(response)

    def items(self, path: str, key: str = "", **params: str | int) -> Iterator[Any]:
        """Yield the items of every page. `key` names the list where a page is an object."""
        for page in self.pages(path, **params):
            yield from page[key] if key else page

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError as error:
            message = f"{self.url} did not answer {response.url.path} with JSON"
            raise GitHubError(f"{message}; check GITHUB_API_URL", response.status_code) from error

    def _rate_limited(self, response: httpx.Response, wait: float) -> GitHubError:
        advice = "" if self.has_token else f"; set {_TOKEN_VARIABLES} for a higher one"
        message = f"GitHub's rate limit is reached for {times.readable_duration(wait)}{advice}"
        return GitHubError(message, response.status_code)

    def _refusal(self, response: httpx.Response) -> GitHubError:
        status = response.status_code
        advice = ""
        if status in {401, 403, 404} and not self.has_token:
            advice = f"; if it needs signing in, set {_TOKEN_VARIABLES}"
        elif status == 401:
            advice = f"; the token in {_TOKEN_VARIABLES} is wrong or has expired"
        elif status == 403 and (needed := response.headers.get("x-accepted-github-permissions")):
            advice = f"; the token needs the permission {needed}"
        elif status == 404:
            advice = "; check the name, and that the token may see it"
        asked = f"{response.request.method} {response.url.path}"
        return GitHubError(
            f"GitHub answered {asked} with {status}: {_message(response)}{advice}", status
        )


def _message(response: httpx.Response) -> str:
    try:
        body = response.json()
        details = [
            e.get("message") or f"{e.get('field')} {e.get('code')}" if isinstance(e, dict) else e
            for e in body.get("errors", ())
        ]
        return ": ".join(map(str, [body["message"], *details]))
    except (ValueError, KeyError, AttributeError, TypeError):
        return response.reason_phrase


def _rate_limit_wait(response: httpx.Response, attempt: int) -> float | None:
    """Return how long GitHub asks us to stay away, or None if this is no rate limit."""
    if response.status_code not in {403, 429}:
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - time.time()) + 1
    if response.status_code == 429 or "rate limit" in _message(response).lower():
        return float(_SECONDARY_LIMIT_WAIT * 2 ** (attempt - 1))
    return None


def latest_release(repo: str) -> str:
    """Return the tag of the newest full release of `OWNER/NAME`, such as `v2.334.0`."""
    with GitHub() as github:
        release = github.get(f"/repos/{repo}/releases/latest")
    tag = release.get("tag_name") if isinstance(release, dict) else None
    if not tag or not isinstance(tag, str):
        raise GitHubError(f"GitHub's latest release of {repo} has no tag")
    return tag
