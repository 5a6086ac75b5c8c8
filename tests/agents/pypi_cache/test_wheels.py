from datetime import date

import pytest

from osdc.agents.pypi_cache.wants_collector import DownloadLogs
from osdc.agents.pypi_cache.wheels import Matrix, Release

LINUX = "manylinux_2_28_x86_64"


@pytest.mark.parametrize(
    ("python", "tags", "covered"),
    [
        ("3.12", "py2.py3-none-any", True),
        ("3.12", f"cp312-cp312-{LINUX}", True),
        ("3.12", f"1local-cp312-cp312-{LINUX}", True),
        ("3.12", f"cp311-cp311-{LINUX}", False),
        ("3.12", f"cp39-abi3-{LINUX}", True),
        ("3.12", f"cp313-abi3-{LINUX}", False),
        ("3.12", f"cp311-none-{LINUX}", False),
        ("3.12", f"pp310-pypy310_pp73-{LINUX}", False),
        ("3.13", f"cp313-cp313t-{LINUX}", False),
        ("3.13t", f"cp313-cp313t-{LINUX}", True),
        ("3.13t", f"cp313-cp313-{LINUX}", False),
        ("3.13t", f"cp39-abi3-{LINUX}", False),
        ("3.13t", f"py3-none-{LINUX}", True),
        ("3.12", "cp312-cp312-manylinux2014_x86_64", True),
        ("3.12", "cp312-cp312-manylinux_2_34_x86_64.manylinux_2_5_x86_64", True),
        ("3.12", "cp312-cp312-manylinux_2_34_x86_64", False),
        ("3.12", "cp312-cp312-manylinux_2_28_aarch64", False),
        ("3.12", "cp312-cp312-musllinux_1_2_x86_64", False),
    ],
)
def test_a_wheel_covers_the_targets_that_could_install_it(python, tags, covered):
    matrix = Matrix((python,), ("x86_64",), "2_28")
    assert matrix.is_covered_by(["pkg-1.0.tar.gz", f"pkg-1.0-{tags}.whl"]) == covered


def test_every_python_needs_a_wheel_on_every_machine():
    matrix = Matrix(("3.12", "3.13"), ("x86_64", "aarch64"), "2_28")
    files = [
        f"pkg-1.0-{python}-{python}-manylinux2014_{machine}.whl"
        for python in ("cp312", "cp313")
        for machine in matrix.architectures
    ]
    assert matrix.is_covered_by(files)
    assert not matrix.is_covered_by(files[1:])


@pytest.mark.parametrize(
    ("filename", "release"),
    [
        ("Flash_Attn-2.7.post1+cu12-cp312-cp312-linux_x86_64.whl", "flash-attn==2.7.post1+cu12"),
        ("zope.py-3to2-1.1rc1.tar.gz", "zope-py-3to2==1.1rc1"),
        ("pkg-1.0-py3-none-any.whl.metadata", "None"),
        ("index.html", "None"),
    ],
)
def test_a_file_name_gives_its_release(filename, release):
    assert str(Release.of(filename)) == release


def test_logs_are_read_as_they_grow_and_forgotten_after_thirty_days(tmp_path):
    logs = DownloadLogs(tmp_path)

    def names(day=31):
        return {release.name for release in logs.releases(date(2026, 1, day))}

    log = tmp_path / "fallback.2025-12-31.log"
    (tmp_path / "notes.txt").write_text("/packages/other-1.zip\n")
    log.write_bytes(b'\xff\n"GET /packages/ab/first-1.zip HTTP/1.1" 200\nnow /packages/sec')
    assert names(30) == {"first"}
    with log.open("a") as file:
        file.write("ond-2.tar.gz\n")
    assert names(30) == {"first", "second"}
    log.write_text("now /third-3.zip\n")
    assert "third" in names(30)
    assert names(31) == set()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
