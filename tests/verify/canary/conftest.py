"""A canary: real git repositories in a folder, and a mock GitHub that "runs" what is pushed."""

import json
import subprocess

import pytest
import yaml

from osdc.verify.canary import pull_request
from tests.support import projects
from tests.support.github_server import Reply

ROOT = "/repos/acme/canary"


class Canary:
    def __init__(self, folder, github, project):
        self.folder, self.project = folder, project
        self.pulls, self.runs, self.cancelled = [], [], []
        self.outcome = lambda _job: "success"
        self.on_open = self._start_run
        self.create("canary", {".github/workflows/old.yml": "on: push\n", "README": "canary"})
        for method, path, answer in (
            (
                "GET",
                "/pulls",
                lambda call: call.page([p for p in self.pulls if p["state"] == "open"]),
            ),
            ("POST", "/pulls", self._open),
            (
                "PATCH",
                "/pulls/{n}",
                lambda call: self.pulls[int(call.parts["n"])].update(call.json),
            ),
            ("GET", "/actions/runs", self._list_runs),
            (
                "GET",
                "/actions/runs/{n}/jobs",
                lambda call: call.page(self.runs[int(call.parts["n"])]["jobs"], "jobs"),
            ),
            (
                "POST",
                "/actions/runs/{n}/cancel",
                lambda call: self.cancelled.append(int(call.parts["n"])),
            ),
            ("DELETE", "/git/refs/heads/{branch}", self._delete_branch),
        ):
            github.route(method, ROOT + path, answer)

    def git(self, *arguments, repository="canary"):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(
            command,
            cwd=self.folder / "acme" / f"{repository}.git",
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def create(self, repository, files):
        for name, text in files.items():
            projects.create(self.folder / "acme" / f"{repository}.git", name, text)
        for arguments in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "start")):
            self.git(*arguments, repository=repository)

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def add_pull(self, branch):
        number = len(self.pulls)
        self.pulls.append(
            {
                "number": number,
                "state": "open",
                "head": {"label": f"acme:{branch}"},
                "html_url": f"pull/{number}",
            }
        )
        return self.pulls[-1]

    def add_run(self, branch, commit, jobs):
        outcomes = {job["conclusion"] for job in jobs}
        conclusion = None if None in outcomes else "failure" if "failure" in outcomes else "success"
        number = len(self.runs)
        status = "completed" if conclusion else "queued"
        self.runs.append(
            {
                "id": number,
                "html_url": f"run/{number}",
                "head_branch": branch,
                "head_sha": commit,
                "status": status,
                "conclusion": conclusion,
                "jobs": jobs,
            }
        )

    def _open(self, call):
        self.on_open(call.json["head"])
        return self.add_pull(call.json["head"])

    def _start_run(self, branch):
        names = self.git("ls-tree", "--name-only", f"{branch}:.github/workflows").split()
        self.pushed = {
            name: self.git("show", f"{branch}:.github/workflows/{name}") for name in names
        }
        self.files = self.git("ls-tree", "--name-only", branch).split()
        jobs = []
        for text in self.pushed.values():
            for key, job in yaml.safe_load(text)["jobs"].items():
                for copy in job.get("strategy", {}).get("matrix", {}).get("copy", [0]):
                    name = job.get("name", key) + (f" ({copy})" if copy else "")
                    times = {
                        "created_at": "2026-01-01T00:00:00Z",
                        "started_at": "2026-01-01T00:01:00Z",
                    }
                    jobs.append(
                        {
                            "name": name,
                            "status": "queued",
                            "conclusion": self.outcome(name),
                            **times,
                        }
                    )
        self.add_run(branch, self.git("rev-parse", branch).strip(), jobs)

    def _list_runs(self, call):
        runs = [r for r in self.runs if call.query.get("head_sha", r["head_sha"]) == r["head_sha"]]
        return call.page(runs, "workflow_runs")

    def _delete_branch(self, call):
        if call.parts["branch"] not in self.branches():
            return Reply({"message": "Reference does not exist"}, 422)
        self.git("branch", "-D", call.parts["branch"])
        return Reply(status=204)

    def configure(self, **settings):
        path = self.project / "clusters.yaml"
        document = yaml.safe_load(path.read_text())
        block = {"repository": "acme/canary", "git_server": self.folder.as_uri(), **settings}
        document["defaults"]["canary"] = block
        path.write_text(json.dumps(document, indent=1))

    def osdc(self, *arguments, **named):
        return projects.osdc("-C", self.project, *arguments, **named)


@pytest.fixture
def canary(tmp_path, github_server, small_project, monkeypatch):
    monkeypatch.setattr(pull_request, "POLL_SECONDS", 0.01)
    found = Canary(tmp_path / "remotes", github_server, small_project)
    found.configure()
    return found
