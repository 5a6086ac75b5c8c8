"""Real git repositories that stand in for GitHub."""

import os
import subprocess

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.org" for who in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments):
    done = subprocess.run(
        ["git", "-C", str(folder), *map(str, arguments)],
        env={**os.environ, **GIT_ENV},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(repository, text):
    (repository / "file").write_text(text)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", text)
    return git(repository, "rev-parse", "HEAD")


def create_origins(root):
    """Create `acme/tools`, and `acme/app` with the submodule `lib`. Returns them by name."""
    made = {name: root / "acme" / f"{name}.git" for name in ("tools", "lib", "app")}
    for name, folder in made.items():
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "-b", "main")
        if name == "app":
            git(folder, "submodule", "add", "-q", "../lib.git", "lib")
        commit(folder, f"first of {name}")
    return made
