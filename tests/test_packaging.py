import subprocess
import sys
import zipfile

from tests.support.projects import REPOSITORY


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    source = REPOSITORY / "src"
    files = {
        str(p.relative_to(source))
        for p in source.rglob("*")
        if p.is_file() and "__pycache__" not in p.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert files <= set(archive.namelist())


def test_the_constraints_are_pins_without_addresses():
    for line in (REPOSITORY / "constraints.txt").read_text().splitlines():
        assert "==" in line
        assert "/" not in line
