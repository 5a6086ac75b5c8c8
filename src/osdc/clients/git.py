"""The git repository that holds a project folder."""

from pathlib import Path

from osdc.clients import programs
from osdc.model.errors import OsdcError

_TIMEOUT_SECONDS = 120


def _git(folder: Path, *arguments: str, env: dict[str, str] | None = None, stdin: str = "") -> str:
    return programs.run(
        "git", arguments, cwd=folder, env=env, stdin=stdin, timeout=_TIMEOUT_SECONDS
    ).stdout


def _ask(folder: Path, *arguments: str) -> str:
    """Return git's answer, or nothing where there is no git, repository or commit."""
    try:
        return _git(folder, *arguments).strip()
    except OsdcError:
        return ""


def head(folder: Path) -> str:
    return _ask(folder, "rev-parse", "--short", "HEAD")


def branch(folder: Path) -> str:
    return _ask(folder, "branch", "--show-current")


def last_commit_touching(folder: Path) -> str:
    return _ask(folder, "log", "-1", "--format=%H", "--", ".")


def export(folder: Path, ref: str, scratch: Path, *, whole: bool = False) -> Path:
    """Write `folder`, or its `whole` repository, as `ref` has it. Return its place in `scratch`."""
    commit = _ask(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise OsdcError(f"{ref} is neither a folder nor a git ref that {folder} knows")
    # An index of its own leaves the user's alone, and unlike an archive it omits no file.
    index = {"GIT_INDEX_FILE": str(scratch / "index")}
    _git(folder, "read-tree", commit, env=index)
    files = _git(folder, "ls-files", "-z", "--", ":/" if whole else ".", env=index)
    prefix = f"--prefix={scratch / 'tree'}/"
    _git(folder, "checkout-index", "--force", "-z", "--stdin", prefix, env=index, stdin=files)
    return scratch / "tree" / _git(folder, "rev-parse", "--show-prefix").strip()
