"""Run OpenTofu in a folder, with the pinned providers and without a registry."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from osdc.clients import paths, programs
from osdc.clients.programs import ProgramError
from osdc.model import progress

PROVIDERS = ("aws", "random", "tls")

_LOCK_WAIT = "-lock-timeout=15m"
_PLAIN = ("-input=false", "-no-color")
_INIT_SECONDS = 20 * 60
_PLAN_SECONDS = 45 * 60
# Longer than the provider's own limits for a cluster and then its node group.
_APPLY_SECONDS = 4 * 3600
_STOP_SECONDS = 10 * 60
_POLL_SECONDS = 0.2
_PLAN_FILE = "saved.tfplan"
_LOG_FILE = "tofu.log"
_ERROR_LINES_SHOWN = 40
_PROGRESS = re.compile(r"\S.*: (?!Import)[A-Z]\w+( \w+)?(\.\.\.| after )|\w+ complete!")
_NOISE = re.compile(
    r": (Refreshing state|Reading|Read complete|Preparing import)|^\w+ing state lock"
)

# OpenTofu prints every attribute of a resource that it only imports.
_IMPORTED_BODY = re.compile(r"(?<= will be imported\n)    resource .*?^    }\n\n?", re.S | re.M)


class Change(NamedTuple):
    address: str
    type: str
    action: str
    """`create`, `update`, `delete`, `replace`, `forget` or `import`."""


@dataclass(frozen=True)
class Plan:
    text: str
    has_changes: bool

    @property
    def destroys_nothing(self) -> bool:
        """True only if OpenTofu's summary says so. This spares loading the providers again."""
        summary = re.search(r"^Plan: .*\b0 to destroy\b", self.text, re.MULTILINE)
        return not self.has_changes or summary is not None


def provider_mirror(provider: str) -> Path:
    """Return a folder for `-plugin-dir`. The package files it under Terraform's registry only.

    It holds a launcher, since OpenTofu hashes what it finds there before every command, and the
    AWS provider has 1.3 GB.
    """
    package = f"terraform-provider-{provider}"
    plugins = programs.package_prefix(package) / "plugins" / "registry.terraform.io"
    mirror = paths.cache_dir() / "tofu-launchers" / f"{provider}-{programs.PINS[package]}"
    for program in plugins.glob(f"hashicorp/*/*/*/{package}*"):
        script = f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
        for registry in ("registry.opentofu.org", "registry.terraform.io"):
            launcher = mirror / registry / program.relative_to(plugins)
            # A second writer's scratch file would change the hash under the first one's plan.
            with paths.locked(mirror.with_name(f"{mirror.name}.lock")):
                if not launcher.exists() or launcher.read_text() != script:
                    paths.write_atomically(launcher, script, mode=0o755)
    return mirror


class Tofu:
    """One root. `data` is OpenTofu's working folder, which also gets the plan and the log."""

    def __init__(self, folder: Path, data: Path) -> None:
        self.folder = folder
        self._data = data

    def init(self, *, may_fetch: bool = False) -> None:
        """With `may_fetch`, a root that the pinned providers do not satisfy uses its registries."""
        command = ["init", *_PLAIN, "-reconfigure"]
        try:
            mirrors = [f"-plugin-dir={provider_mirror(name)}" for name in self._pinned_in_use()]
            self._run([*command, *mirrors], _INIT_SECONDS)
        except programs.InstallError as error:
            progress.warn(f"{error}; asking the OpenTofu registry instead")
            self._run(command, _INIT_SECONDS)
        except ProgramError as error:
            if not (may_fetch and "provider" in error.stderr.lower()):
                raise
            progress.say("The pinned providers do not satisfy this root; fetching its own")
            self._run(command, _INIT_SECONDS)

    def plan(self, *, destroy: bool = False) -> Plan:
        """Make a plan, and save it for `changes` and `apply`."""
        command = ["plan", *_PLAIN, _LOCK_WAIT, "-detailed-exitcode", f"-out={self._plan_file}"]
        code, text = self._run([*command, *["-destroy"] * destroy], _PLAN_SECONDS, ok=(0, 2))
        lines = _IMPORTED_BODY.sub("", text).splitlines()
        kept = [line for line in lines if not _NOISE.search(line)]
        return Plan("\n".join(kept).strip(), has_changes=code == 2)

    def changes(self) -> list[Change]:
        show, env = ["show", "-json", str(self._plan_file)], self._environment
        shown = programs.run("tofu", show, timeout=_PLAN_SECONDS, cwd=self.folder, env=env)
        changes = []
        for resource in json.loads(shown.stdout).get("resource_changes", ()):
            actions = resource["change"]["actions"]
            action = "replace" if len(actions) > 1 else actions[0]
            if action == "no-op" and "importing" in resource["change"]:
                action = "import"
            if action not in {"no-op", "read"}:
                changes.append(Change(resource["address"], resource["type"], action))
        return changes

    def apply(self) -> None:
        command = ["apply", *_PLAIN, _LOCK_WAIT, str(self._plan_file)]
        self._run(command, _APPLY_SECONDS, each_line=_say_progress)

    def discard_plan(self) -> None:
        """A saved plan holds the state's secrets."""
        self._plan_file.unlink(missing_ok=True)

    @property
    def _plan_file(self) -> Path:
        return self._data / _PLAN_FILE

    @property
    def _environment(self) -> dict[str, str]:
        # Another workspace would mean another state key.
        return {"TF_DATA_DIR": str(self._data), "TF_IN_AUTOMATION": "1", "TF_WORKSPACE": "default"}

    def _pinned_in_use(self) -> list[str]:
        code = "\n".join(path.read_text(errors="replace") for path in self.folder.rglob("*.tf"))
        return [name for name in PROVIDERS if re.search(rf'"{name}_\w+"\s+"|/{name}"', code)]

    def _run(
        self,
        arguments: Sequence[str],
        seconds: float,
        *,
        ok: Sequence[int] = (0,),
        each_line: Callable[[str], None] = lambda _line: None,
    ) -> tuple[int, str]:
        """Killed halfway, OpenTofu would lose track of what it made and keep the lock.

        So it has its own session, where only our one SIGINT reaches it, and it writes to a
        file, where our death cannot break its pipe.
        """
        self._data.mkdir(parents=True, exist_ok=True)
        log = self._data / _LOG_FILE
        with log.open("wb") as sink:
            process = subprocess.Popen(
                [programs.find("tofu"), *arguments],
                cwd=self.folder,
                env={**os.environ, **self._environment},
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        try:
            for line in _follow(log, process, seconds):
                each_line(line)
        finally:
            _stop(process)
        text = log.read_text(encoding="utf-8", errors="replace")
        if process.returncode not in ok:
            errors = text[max(text.find("Error: "), 0) :].strip().splitlines()
            lines = errors[:_ERROR_LINES_SHOWN] if "Error: " in text else errors[-10:]
            message = "\n".join([f"`tofu {arguments[0]}` failed; its log is {log}", *lines])
            raise ProgramError(message, text)
        return process.returncode, text


def _follow(log: Path, process: subprocess.Popen[bytes], seconds: float) -> Iterator[str]:
    deadline = time.monotonic() + seconds
    unfinished = b""
    with log.open("rb") as source:
        running = True
        while running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            running = process.returncode is None
            *lines, unfinished = (unfinished + source.read()).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
            if running and time.monotonic() > deadline:
                raise ProgramError(f"tofu did not end within {seconds:g} s; its log is {log}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    process.send_signal(signal.SIGINT)
    progress.show("Waiting for OpenTofu to save its state and release its lock")
    try:
        process.wait(_STOP_SECONDS)
    finally:
        process.kill()


def _say_progress(line: str) -> None:
    """Pass on what happens to resources, but neither outputs nor errors, which come later."""
    if _PROGRESS.match(line):
        progress.say(f"  {line}")
