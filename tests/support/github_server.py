"""A mock of GitHub's REST API on loopback. Tests add the routes that they need.

    github_server.route("GET", "/repos/{owner}/{repo}/pulls", lambda call: call.page(pulls))
    github_server.route("POST", "/repos/acme/ci/pulls", Reply({"number": 1}, 201))
    github_server.fail_next(Reply({"message": "Server Error"}, 502))

A route answers with JSON data, a `Reply`, or a function from a `Call` to either.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "dummy-github-token"


@dataclass
class Reply:
    body: object = None
    """JSON data, or bytes to send as they are."""
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(status=0)
"""Close the connection without an answer."""


@dataclass
class Call:
    method: str
    origin: str
    path: str
    query: dict
    headers: object
    json: object
    parts: dict = field(default_factory=dict)
    """What the route's `{names}` matched."""

    def page(self, items, key="", total=None):
        """Answer with the page of `items` that was asked for, and GitHub's `Link` header."""
        size = min(100, int(self.query.get("per_page", 30)))
        number = int(self.query.get("page", 1))
        shown = items[(number - 1) * size : number * size]
        following = f"{self.origin}{self.path}?{urlencode({**self.query, 'page': number + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if number * size < len(items) else {}
        body = {"total_count": total or len(items), key: shown} if key else shown
        return Reply(body, headers=headers)


class GitHubServer:
    """Refuses a wrong token, as GitHub does, and lets a request without one through."""

    def __init__(self):
        self.calls = []
        self._routes = []
        self._failures = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def route(self, method, path, answer):
        """Add a route, which beats earlier ones. `{name}` matches one step, `{name*}` several."""
        pattern = re.sub(r"\{(\w+)\*\}", r"(?P<\1>.+)", path)
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)
        self._routes.insert(0, (method, re.compile(pattern), answer))

    def release(self, repo, tag):
        self.route("GET", f"/repos/{repo}/releases/latest", {"tag_name": tag})

    def fail_next(self, *replies):
        """Answer the next requests with these, whatever they ask."""
        self._failures.extend(replies)

    def answer(self, call):
        self.calls.append(call)
        if self._failures:
            return self._failures.pop(0)
        if call.headers.get("Authorization", f"Bearer {TOKEN}") != f"Bearer {TOKEN}":
            return Reply({"message": "Bad credentials"}, 401)
        for method, pattern, answer in self._routes:
            if method == call.method and (match := pattern.fullmatch(call.path)):
                call.parts = match.groupdict()
                reply = answer(call) if callable(answer) else answer
                return reply if isinstance(reply, Reply) else Reply(reply)
        return Reply({"message": "Not Found"}, 404)


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        github, url = self.server.github, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query, body = dict(parse_qsl(url.query)), json.loads(sent or "null")
        reply = github.answer(Call(self.command, github.url, url.path, query, self.headers, body))
        if reply is HANG_UP:
            return
        data = reply.body
        if not isinstance(data, bytes):
            data = b"" if data is None else json.dumps(data).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
