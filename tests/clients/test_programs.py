import hashlib
import io
import json
import os
import tarfile

import pytest

from osdc.clients import paths, programs
from osdc.model.errors import OsdcError


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """A conda channel in a folder, with one package: `greet`."""
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    index = {
        "name": "greet",
        "version": "1.0",
        "build": "0",
        "build_number": 0,
        "depends": [],
        "noarch": "generic",
        "subdir": "noarch",
    }
    files = {
        "info/index.json": json.dumps(index),
        "info/files": "bin/greet\n",
        "bin/greet": "#!/bin/sh\necho hello $1\n",
    }
    package = folder / "greet-1.0-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    record = {**index, "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"packages": {package.name: record}}))
    monkeypatch.setenv("OSDC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OSDC_CONDA_CHANNEL", folder.parent.as_uri())
    return package


def test_a_pinned_program_is_installed_once(channel, monkeypatch):
    monkeypatch.setitem(programs.PINS, "greet", "1.0")
    assert programs.run("greet", ["you"], timeout=30).stdout == "hello you\n"
    channel.unlink()
    assert programs.find("greet").is_relative_to(paths.cache_dir())


def test_a_program_that_cannot_be_installed_comes_from_path_or_is_asked_for(channel, monkeypatch):
    monkeypatch.setitem(programs.PINS, "sh", "9.9")
    assert not programs.find("sh").is_relative_to(paths.cache_dir())
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(OsdcError, match=r"cannot install sh 9\.9.*install sh 9\.9 on PATH"):
        programs.find("sh")


def test_a_failure_quotes_the_programs_last_words():
    with pytest.raises(programs.ProgramError, match="exited with 3\nbroken") as caught:
        programs.run("sh", ["-c", "echo broken >&2; exit 3"], timeout=30)
    assert caught.value.stderr == "broken\n"
    with pytest.raises(programs.ProgramError, match=r"did not end within 0\.1 s"):
        programs.run("sleep", ["30"], timeout=0.1)


def test_local_state_is_private_and_ignored_by_git(tmp_path):
    state = paths.state_dir(tmp_path)
    paths.write_atomically(state / "a" / "key", "secret")
    assert (state / ".gitignore").read_text() == "*\n"
    assert [(p.name, p.stat().st_mode & 0o777) for p in (state / "a").iterdir()] == [("key", 0o600)]
