"""The agents' image for the real node: this osdc and its dependencies, on a pinned Python."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from osdc.clients import agent_layer, paths, programs
from osdc.model import progress
from osdc.modules import facts
from osdc.sandbox.control_plane import ControlPlane
from osdc.sandbox.node import images

IMAGE = facts.AGENT_IMAGE.sample

_PYTHON = programs.PINS["python"].rpartition(".")[0]
_LIBRARY = f"lib/python{_PYTHON}"
_SHARED_LIBRARIES = ("bz2", "crypt", "crypto", "expat", "ffi", "lzma", "ssl", "uuid", "z")
# Every deploy to a new node copies the image. No agent that runs here can reach AWS.
_LEFT_OUT = shutil.ignore_patterns(
    *("__pycache__", "config-*", "ensurepip", "idlelib", "lib2to3", "site-packages", "tkinter"),
    *("boto3", "botocore"),
)
_COMPILE_SECONDS = 600


def _write_python(archive: Path) -> images.Layer:
    prefix = programs.package_prefix("python")
    python = prefix / "bin" / f"python{_PYTHON}"
    with tempfile.TemporaryDirectory(prefix="osdc-") as scratch:
        fetched, library = Path(scratch, "fetched"), Path(scratch, "library")
        agent_layer.install(images.architecture(), _PYTHON, fetched)
        shutil.copytree(prefix / _LIBRARY, library, ignore=_LEFT_OUT)
        shutil.copytree(fetched, library / "site-packages", ignore=_LEFT_OUT)
        # A layer keeps no times, and without bytecode each pod would compile at its start.
        compile_all = ["-I", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash"]
        programs.run(str(python), [*compile_all, library], timeout=_COMPILE_SECONDS)
        shared = (file for name in _SHARED_LIBRARIES for file in prefix.glob(f"lib/lib{name}.so*"))
        files = {"bin/python3": python, _LIBRARY: library} | {f"lib/{f.name}": f for f in shared}
        return images.layer(archive, {f"usr/local/{place}": file for place, file in files.items()})


def python() -> images.Layer:
    """Python with the agents' dependencies. Building it takes pip and its index, once."""
    content = repr([programs.PINS["python"], agent_layer.requirements(_PYTHON)])
    key = hashlib.sha256(content.encode()).hexdigest()[:12]
    return images.cached_layer(f"agents-python-{key}", _write_python)


def load(plane: ControlPlane) -> None:
    """Give the real node the image, unless it has this very one."""
    node = images.real_node(plane)
    record, tag = node.folder / "agents", agent_layer.content_tag(IMAGE, _PYTHON)
    if record.exists() and record.read_text() == tag:
        return
    progress.say("Loading the agents' image on the real node")
    site = f"usr/local/{_LIBRARY}/site-packages"
    with tempfile.NamedTemporaryFile() as scratch:
        own = {f"{site}/{name}": path for name, path in agent_layer.own_files().items()}
        layers = [images.base(), python(), images.layer(Path(scratch.name), own)]
        images.load(plane, images.Image([IMAGE], layers))
    paths.write_atomically(record, tag)
