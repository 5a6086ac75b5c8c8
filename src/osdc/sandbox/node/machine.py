"""What the real node needs of this machine: a user namespace, a range of ids and a cgroup."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from osdc.clients import programs
from osdc.model.errors import OsdcError

PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CGROUPS = Path("/sys/fs/cgroup")
SUBORDINATE_IDS = {"uid": Path("/etc/subuid"), "gid": Path("/etc/subgid")}
NO_CGROUP = (
    "this user can make no memory cgroup, so containers have no memory limit; to get one, run "
    "`osdc sandbox down` and then `systemd-run --user --scope osdc sandbox up --containers`, on a "
    "machine with cgroup v2"
)

_IDS = 65536
# Above the ranges that shadow and systemd hand out.
_ROOTS_FIRST_ID = 0x70000000
_NAMESPACES = ("--mount", "--net", "--pid", "--ipc", "--uts", "--cgroup", "--fork", "--kill-child")
_PAUSE = 'echo && read -r _ && exec setpriv --reuid=0 --regid=0 --clear-groups "$@"'


class NoContainers(OsdcError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"containers cannot run here: {cause}")


def owner() -> int:
    """Return who the namespace's root is on this machine. It is never the machine's root."""
    return os.getuid() or _ROOTS_FIRST_ID


def _subordinate(kind: str) -> int:
    user = pwd.getpwuid(os.getuid())
    file = SUBORDINATE_IDS[kind]
    for line in file.read_text().split() if file.exists() else ():
        match line.split(":"):
            case [who, first, count] if who in (user.pw_name, str(user.pw_uid)):
                if int(count) >= _IDS:
                    return int(first)
    raise NoContainers(
        f"{file} gives {user.pw_name} no range of {_IDS} ids; run `sudo usermod "
        f"--add-subuids 1000000-1065535 --add-subgids 1000000-1065535 {user.pw_name}`"
    )


def _map_ids(pid: int) -> None:
    for kind, own in (("uid", os.getuid()), ("gid", os.getgid())):
        if os.getuid():
            ranges = (pid, 0, own, 1, 1, _subordinate(kind), _IDS)
            programs.run(f"new{kind}map", list(map(str, ranges)), timeout=30)
        else:
            Path(f"/proc/{pid}/{kind}_map").write_text(f"0 {_ROOTS_FIRST_ID} {_IDS}")


def enter(
    command: Sequence[str], cwd: Path, *, cgroup: Path | None = None, stderr: int | None = None
) -> "subprocess.Popen[bytes]":
    """Start a command as the first process of new namespaces. Its input is a pipe from us."""
    paused = ["unshare", "--user", "--keep-caps", "sh", "-c", _PAUSE, "sh"]
    child = subprocess.Popen(
        [*paused, "unshare", *_NAMESPACES, *command],
        cwd=cwd,
        env={"PATH": PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
    )
    assert child.stdin and child.stdout
    try:
        if child.stdout.readline():
            _map_ids(child.pid)
            if cgroup:
                (cgroup / "cgroup.procs").write_text(str(child.pid))
            child.stdin.write(b"\n")
    except BaseException:
        child.kill()
        child.communicate()
        raise
    return child


def require() -> None:
    """Raise with the cause and the cure, unless containers can run here. Nothing is fetched."""
    if sys.platform != "linux":
        raise NoContainers("they need Linux; use a Linux virtual machine, such as Lima's or WSL 2")
    if not shutil.which("apt-get", path=PATH):
        raise NoContainers("containerd is fetched with apt-get; use Debian or Ubuntu")
    if os.getuid():
        _subordinate("uid"), _subordinate("gid")
        if not shutil.which("newuidmap"):
            raise NoContainers("newuidmap is missing; run `sudo apt-get install uidmap`")
    try:
        trial = enter(["mount", "-t", "proc", "proc", "/proc"], Path("/"), stderr=subprocess.PIPE)
        said = trial.communicate()[1].decode().strip()
        if trial.returncode:
            raise OsdcError(said)
    except (OSError, OsdcError) as error:
        raise NoContainers(
            f"a user namespace is refused ({error}). On Ubuntu, run `sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, "
            "user.max_user_namespaces must be above 0, and a container must be privileged"
        ) from error


def parent_cgroup(membership: Path = Path("/proc/self/cgroup")) -> Path | None:
    """Return the nearest cgroup in which we may make one with a memory limit."""
    own = dict(line.split(":", 2)[1:] for line in membership.read_text().splitlines())
    if "memory" in own:
        # In a container, the hierarchy can be mounted from our own cgroup.
        found = [CGROUPS / "memory" / own["memory"].lstrip("/"), CGROUPS / "memory"]
    else:
        start = CGROUPS / own.get("", "").lstrip("/")
        controls = (folder / "cgroup.subtree_control" for folder in (start, *start.parents))
        found = [f.parent for f in controls if f.exists() and "memory" in f.read_text().split()]
    return next((folder for folder in found if os.access(folder, os.W_OK)), None)
