"""How fast the capacity commands are on PyTorch's fleet and load, and what `optimize` saves.

Each figure is of a whole process, start-up included. All parts take about five minutes; name
some of analyze, day, month, tenfold and optimize to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
FLEET = SHARED / "pytorch-fleet"
LOAD = ("meta-prod-aws-ue2", "--load", str(SHARED / "data" / "pytorch-load.csv"))
ANALYSIS_ROUNDS = 5


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    report: dict[str, Any]


def osdc(*arguments: str, project: Path = FLEET) -> Run:
    command = [sys.executable, "-m", "osdc", "-C", str(project), *arguments, "--format", "json"]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(arguments)} failed: {out.read(2000)!r} {err.read().decode()}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.load(out))


def shown(what: str, run: Run) -> Run:
    jobs = f", {run.report['jobs']:,} jobs" if "jobs" in run.report else ""
    print(f"{what}: {run.seconds:.2f} s, {run.cpu_seconds:.2f} CPU s, {run.megabytes:.0f} MB{jobs}")
    return run


def target(what: str, figure: float, *, most: float = float("inf"), least: float = 0) -> bool:
    met = least <= figure <= most
    bound = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"  {what}: {figure:.1f}; target {bound}: {'ok' if met else 'MISSED'}", flush=True)
    return met


def without_compactor(what: str, *arguments: str) -> Run:
    return shown(what, osdc("simulate-cluster", *LOAD, "--no-compactor", *arguments))


@cache
def one_day() -> Run:
    return without_compactor("a day, compactor off")


def analyze() -> list[bool]:
    # In turns, so that a busy moment slows both.
    pairs = [(osdc("check"), osdc("analyze-utilization")) for _ in range(ANALYSIS_ROUNDS)]
    checking, analysing = (min(runs, key=lambda r: r.seconds) for runs in zip(*pairs, strict=True))
    shown("checking 8 clusters", checking)
    shown("analysing them", analysing)
    return [target("times checking", analysing.seconds / checking.seconds, most=2)]


def day() -> list[bool]:
    met = [target("seconds", one_day().seconds, most=10)]
    compacted = shown("a day, compactor on", osdc("simulate-cluster", *LOAD))
    return [*met, target("times a day without", compacted.seconds / one_day().seconds, most=6)]


def month() -> list[bool]:
    base, run = one_day(), without_compactor("30 days, compactor off", "--days", "30")
    return [
        target("times a day's time", run.seconds / base.seconds, most=35),
        target("times a day's memory", run.megabytes / base.megabytes, most=3),
    ]


def tenfold() -> list[bool]:
    base, run = one_day(), without_compactor("ten times the load, compactor off", "--scale", "10")
    return [target("times a day's time", run.seconds / base.seconds, most=15)]


def optimize() -> list[bool]:
    with tempfile.TemporaryDirectory() as scratch:
        run = shown("optimize", osdc("optimize", *LOAD, "--out", scratch))
        osdc("check", project=Path(scratch))
        after = osdc("analyze-utilization", *LOAD, project=Path(scratch)).report["usd_per_hour"]
    before = osdc("analyze-utilization", *LOAD).report["usd_per_hour"]
    old_wait, new_wait = (run.report[side]["wait_seconds"]["p95"] for side in ("before", "after"))
    saving = run.report["saving_percent"]["simulated"]
    print(f"  percent saved over a day, on the unseen seeds {run.report['seeds']}: {saving:.1f}")
    return [
        target("percent saved at peak", 100 * (1 - after / before), least=12),
        target("p95 wait on those seeds, in seconds", new_wait, most=old_wait),
        target("seconds", run.seconds, most=300),
    ]


PARTS: dict[str, Callable[[], list[bool]]] = {
    part.__name__: part for part in (analyze, day, month, tenfold, optimize)
}


def main(names: list[str]) -> int:
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed package has its bytecode, which a checkout may be told not to write.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        osdc("simulate-cluster", *LOAD, "--days", "0.001")
        met = [result for name in names or PARTS for result in PARTS[name]()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
