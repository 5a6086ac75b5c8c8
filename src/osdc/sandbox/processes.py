"""Programs that outlive the command that starts them.

Each inherits a lock on the file that holds its process id. The kernel frees the lock when the
program ends, so a stale id is never taken for a running program and never gets a signal.

Run as a script, this file is the watchman, so it imports only the standard library.
"""

import fcntl
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

WATCHMAN = "watchman"

_POLL_SECONDS = 0.02
_WATCH_SECONDS = 0.2
_KILL_SECONDS = 30.0
_LOG_LINES_SHOWN = 8


def _holder(pid_file: TextIO) -> int | None:
    """Return the id of the program that holds this file's lock, if one does."""
    try:
        fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        pid_file.seek(0)
        return int(pid_file.read() or 0) or None
    fcntl.flock(pid_file, fcntl.LOCK_UN)
    return None


def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _lingers(pid: int) -> bool:
    """A dying process can lose its lock before its port. Only Linux lets us see that."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False
    return not ("State:\tZ" in status and "Threads:\t1\n" in status)


def _end(pid_files: Sequence[TextIO], grace_seconds: float) -> None:
    pids = list(filter(None, map(_holder, pid_files)))
    steps = [(signal.SIGTERM, grace_seconds)] if grace_seconds else []
    for number, patience in (*steps, (signal.SIGKILL, _KILL_SECONDS)):
        for pid in filter(None, map(_holder, pid_files)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        _wait_while(lambda: any(map(_holder, pid_files)), patience)
    _wait_while(lambda: any(map(_lingers, pids)), _KILL_SECONDS)


class Processes:
    """The programs of one sandbox, by name. They run in its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pids = folder / "pids"

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def last_words(self, name: str) -> str:
        lines = self.log(name).read_text(errors="replace").splitlines()
        return "\n".join(lines[-_LOG_LINES_SHOWN:])

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        *,
        stdin: int = subprocess.DEVNULL,
        on_exit: Callable[[], None] = lambda: None,
    ) -> None:
        """Start a program with our environment, or else with `env`."""
        self._pids.mkdir(exist_ok=True)
        self.log(name).parent.mkdir(exist_ok=True)
        with (self._pids / name).open("a") as pid_file, self.log(name).open("a") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            pid_file.truncate(0)
            # The shell records its own id first, so that we may die at any point.
            record = 'echo $$ >>"$0" && exec "$@"'
            child = subprocess.Popen(
                ["/bin/sh", "-c", record, self._pids / name, *command],
                cwd=self.folder,
                env=env,
                stdin=stdin,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )

        def reap() -> None:
            child.wait()
            on_exit()

        threading.Thread(target=reap, name=f"reap-{name}", daemon=True).start()
        while child.returncode is None and not (self._pids / name).stat().st_size:
            time.sleep(0.001)

    def pid(self, name: str) -> int | None:
        """Return a program's process id while it runs."""
        try:
            with (self._pids / name).open() as pid_file:
                return _holder(pid_file)
        except FileNotFoundError:
            return None

    def running(self) -> dict[str, int]:
        names = sorted(path.name for path in self._pids.glob("*"))
        return {name: pid for name in names if (pid := self.pid(name))}

    def stop(self, names: Iterable[str], grace_seconds: float = 0) -> None:
        """End programs, at once unless they get a grace period, and wait until they are gone."""
        with ExitStack() as stack:
            paths = (self._pids / name for name in names if self.pid(name))
            _end([stack.enter_context(path.open()) for path in paths], grace_seconds)

    def start_watchman(self, lifeline: int | None) -> None:
        """Have every program ended when the folder is deleted, or when a pipe's writer is gone."""
        command = [sys.executable, "-I", "-S", __file__]
        if lifeline is None:
            self.start(WATCHMAN, command)
        else:
            self.start(WATCHMAN, [*command, "--tied"], stdin=lifeline)


def watch(folder: Path, lifelines: Sequence[int], seconds: float = _WATCH_SECONDS) -> None:
    """Be the watchman. Its open files still tell who runs after they have been deleted."""
    pid_files: dict[str, TextIO] = {}
    with (folder / "pids" / WATCHMAN).open() as own:
        orphaned = False
        while os.fstat(own.fileno()).st_nlink:
            for path in (folder / "pids").glob("*"):
                if path.name not in (WATCHMAN, *pid_files):
                    with suppress(FileNotFoundError):
                        pid_files[path.name] = path.open()
                        print("watching", path.name, flush=True)
            if orphaned:
                break
            orphaned = bool(select.select(lifelines, [], [], seconds)[0])
    _end(list(pid_files.values()), 0)
    for pid_file in pid_files.values():
        pid_file.close()


if __name__ == "__main__":
    watch(Path.cwd(), [sys.stdin.fileno()] if "--tied" in sys.argv else [])
