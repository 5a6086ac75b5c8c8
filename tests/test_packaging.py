import subprocess
import sys
import zipfile

from tests.support.projects import REPOSITORY, missing

IMPORT_EVERYTHING = """
import importlib, pkgutil, osdc
for module in pkgutil.walk_packages(osdc.__path__, 'osdc.'):
    if not module.name.endswith('__main__'):
        importlib.import_module(module.name)
"""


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


def test_it_runs_on_the_machines_own_python_without_the_development_packages(tmp_path):
    python = REPOSITORY / ".venv/bin/python"
    if not python.exists():
        missing("run `make setup`")
    subprocess.run([python, "-c", IMPORT_EVERYTHING], check=True)
    for command in ("init .", "check --strict", "render ci", "analyze-utilization"):
        done = subprocess.run(
            [python, "-m", "osdc", *command.split()], cwd=tmp_path, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr


def test_the_constraints_are_pins_without_addresses():
    for line in (REPOSITORY / "constraints.txt").read_text().splitlines():
        assert "==" in line
        assert "/" not in line
