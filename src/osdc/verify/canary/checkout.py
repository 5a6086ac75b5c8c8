"""A scratch clone of the canary repository."""

import base64
import shutil
from collections.abc import Mapping
from pathlib import Path

from osdc.clients import programs, variables
from osdc.modules.arc.settings import CanarySettings

WORKFLOWS = ".github/workflows"

_TIMEOUT_SECONDS = 1800


class Checkout:
    def __init__(self, folder: Path, settings: CanarySettings) -> None:
        self.folder = folder
        self._settings = settings
        self._git("init", "--quiet")

    def _git(self, *arguments: str) -> str:
        config = {"user.name": "osdc", "user.email": "osdc@invalid", "commit.gpgsign": "false"}
        if token := variables.github_token():
            login = base64.b64encode(f"x-access-token:{token.strip()}".encode()).decode()
            config[f"http.{self._settings.git_server}.extraheader"] = (
                f"Authorization: Basic {login}"
            )
        # Through the environment, the token reaches neither an argument list nor the disk.
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(config))}
        for index, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return programs.run(
            "git", arguments, cwd=self.folder, env=env, timeout=_TIMEOUT_SECONDS
        ).stdout.strip()

    def _url(self, repository: str | None) -> str:
        return f"{self._settings.git_server.rstrip('/')}/{repository}.git"

    def start_from_base(self) -> None:
        self._git(
            "fetch", "--depth=1", self._url(self._settings.repository), self._settings.base_branch
        )
        self._git("checkout", "--detach", "FETCH_HEAD")

    def take_files_of(self, repository: str) -> None:
        """Replace every file with those of another repository's default branch."""
        self._git("fetch", "--depth=1", self._url(repository), "HEAD")
        self._git("read-tree", "--reset", "-u", "FETCH_HEAD")

    def workflows(self) -> dict[str, str]:
        return {
            path.name: path.read_text(encoding="utf-8")
            for path in sorted((self.folder / WORKFLOWS).glob("*.y*ml"))
        }

    def push(self, branch: str, workflows: Mapping[str, str], message: str) -> str:
        """Force-push one commit that has only these workflows, and return its hash."""
        folder = self.folder / WORKFLOWS
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, text in workflows.items():
            (folder / name).write_text(text, encoding="utf-8")
        self._git("add", "--all", "--force")
        self._git("commit", "--quiet", "--no-verify", "--allow-empty", f"--message={message}")
        self._git(
            "push", "--force", self._url(self._settings.repository), f"HEAD:refs/heads/{branch}"
        )
        return self._git("rev-parse", "HEAD")
