"""A sandbox job whose pod waits while a workflow's steps run in it."""

import secrets
import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from osdc.clients import programs
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.sandbox import jobs, marks

_END = "/tmp/.osdc-end"
# It gives up after GitHub's six hours, in case we were killed.
_WAIT = f"""trap 'exit 143' TERM; last=$(($(date +%s) + 21600))
until [ -s {_END} ]; do [ $(date +%s) -lt $last ] || exit 124; sleep 0.2; done
cat {_END}.log; exit $(cat {_END})"""


class JobPod:
    def __init__(self, client: KubeClient, kubeconfig: Path, scale_set: str, image: str) -> None:
        self._client = client
        self._kubeconfig = kubeconfig
        self._kubectl = programs.find("kubectl")
        [self.job] = jobs.queue(client, [scale_set], image=image, command=_WAIT)

    def start(self, check: Callable[[], object]) -> None:
        [self.job] = jobs.wait(self._client, [self.job], until_running=True, check=check)
        if self.job.state != "running":
            raise OsdcError(self.job.reason)

    def _exec(self, script: str) -> list[str]:
        return [
            *(str(self._kubectl), f"--kubeconfig={self._kubeconfig}", "exec", "--stdin", "--quiet"),
            *("-n", names.RUNNER_NAMESPACE, self.job.pod, "-c", "job", "--", "sh", "-c", script),
        ]

    def shell(self, script: str, stdin: bytes = b"") -> bytes:
        """Return the output of a script of ours."""
        done = subprocess.run(self._exec(script), input=stdin, capture_output=True, check=False)
        if done.returncode:
            raise OsdcError(f"in the job's pod: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def step(
        self,
        command: Sequence[str],
        env: Sequence[str],
        folder: str,
        write: Callable[[bytes], None],
    ) -> int | None:
        """Run a step and return its exit code, or None if it never gave one.

        The code comes in the output, since a connection can end well before its step does, and a
        background process holds it open after.
        """
        mark = secrets.token_hex(16)
        run = f"cd {shlex.quote(folder)} && exec {shlex.join(['env', '--', *env, *command])}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(self._exec("exec sh"), **pipes) as kubectl:  # type: ignore[call-overload]
            try:
                with kubectl.stdin:
                    kubectl.stdin.write(f"({run}) </dev/null 2>&1; echo {mark}$?\n".encode())
                for line in kubectl.stdout:
                    output, ended, code = line.partition(mark.encode())
                    if output:
                        write(output.removesuffix(b"\n") + b"\n")
                    if ended:
                        return int(code)
            finally:
                kubectl.kill()
        return None

    def finish(self, exit_code: int, log: str, check: Callable[[], object]) -> None:
        """End the job with this result, unless it has ended by itself."""
        if self.job.state == "running":
            with suppress(OsdcError):  # The pod's end may cut this off.
                self.shell(f"cat >{_END}.log; echo {exit_code} >{_END}", log.encode())
            [self.job] = jobs.wait(self._client, [self.job], check=check)

    def cancel(self) -> None:
        if not self.job.finished:
            self._client.delete(kinds.CONFIG_MAP, self.job.name, marks.NAMESPACE)
