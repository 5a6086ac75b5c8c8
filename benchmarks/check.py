"""How long `osdc check` takes on PyTorch's fleet, against parsing it, and at ten times its size.

Each figure is the best wall-clock time of a whole process, start-up included.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLEET = Path(__file__).resolve().parents[2] / "shared" / "pytorch-fleet"
FACTOR = 10
ROUNDS = 9
LARGE_ROUNDS = 3
MOST_TIMES_PARSING = 15
MOST_TIMES_AT_SCALE = 12

PARSE_ONLY = """
import glob, sys, yaml
for name in glob.glob(sys.argv[1] + "/**/*.yaml", recursive=True):
    with open(name, "rb") as file:
        list(yaml.load_all(file, yaml.CSafeLoader))
"""


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
    if result.returncode:
        sys.exit(f"failed: {result.stdout.decode()[:2000]}{result.stderr.decode()}")
    return time.perf_counter() - start


def checking(project: Path) -> float:
    return seconds("-m", "osdc", "-C", project, "check")


def copy_of_fleet(folder: Path) -> Path:
    shutil.copytree(FLEET, folder, copy_function=shutil.copyfile)
    for path in (folder, *filter(Path.is_dir, folder.rglob("*"))):
        path.chmod(0o755)
    return folder


def with_more_clusters(project: Path) -> Path:
    file = project / "clusters.yaml"
    text = file.read_text()
    clusters = text.partition("\nclusters:\n")[2]
    for copy in range(1, FACTOR):
        text += re.sub(r"\b((?:meta|lf)-\w+-aws-\w+)", rf"\1-{copy}", clusters)
    file.write_text(text)
    return project


def with_more_runners(project: Path) -> Path:
    for file in list(project.glob("modules/arc-runners*/defs/*.yaml")):
        for copy in range(1, FACTOR):
            text = re.sub(r"(?m)^(  name: )", rf"\g<1>{copy}-", file.read_text())
            file.with_stem(f"{file.stem}-{copy}").write_text(text)
    return project


def report(what: str, taken: float, baseline: float, target: int) -> bool:
    ratio = taken / baseline
    verdict = "ok" if ratio <= target else "MISSED"
    print(f"{what}: {taken:.3f} s, {ratio:.1f} times; target at most {target}: {verdict}")
    return ratio <= target


def measure(scratch: Path) -> list[bool]:
    # In turns, so that a busy moment slows both.
    pairs = [(seconds("-c", PARSE_ONLY, FLEET), checking(FLEET)) for _ in range(ROUNDS)]
    parsing, whole = map(min, zip(*pairs, strict=True))
    print(f"parsing the files with libyaml: {parsing:.3f} s")
    met = [report("checking 8 clusters, against parsing", whole, parsing, MOST_TIMES_PARSING)]
    for what, grow in (("clusters", with_more_clusters), ("runners", with_more_runners)):
        project = grow(copy_of_fleet(scratch / what))
        taken = min(checking(project) for _ in range(LARGE_ROUNDS))
        title = f"{FACTOR} times the {what}, against the fleet"
        met.append(report(title, taken, whole, MOST_TIMES_AT_SCALE))
    return met


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        # An installed package has its bytecode, which a checkout may be told not to write.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(scratch, "bytecode"))
        return 0 if all(measure(Path(scratch))) else 1


if __name__ == "__main__":
    sys.exit(main())
