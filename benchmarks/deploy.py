"""Deploy, render and start-up, each beside its baseline in the same run."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from osdc.clients import programs
from osdc.sandbox import lifecycle

SHARED = Path(__file__).parents[2] / "shared"
CLUSTER = "meta-prod-aws-ue2"
OSDC = Path(sys.executable).with_name("osdc")
ANSWERS = {"OSDC_CONFIRM": "yes", "OSDC_TAINT_NODES": "no", "OSDC_SMOKE": "no"}


def seconds(command, runs=1):
    samples = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(command, env={**os.environ, **ANSWERS}, capture_output=True, check=True)
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def first_and_repeated(root, command):
    """Time a command on a fresh API server with the real CRDs, and then again."""
    with lifecycle.temporary(root, "api-server", SHARED / "crds") as plane:
        return seconds(command(plane.kubeconfig)), seconds(command(plane.kubeconfig), runs=3)


def measure(root):
    kubectl = programs.find("kubectl")
    render = [OSDC, "-C", root, "--sandbox", "render", CLUSTER]
    folder = root / "rendered"
    folder.mkdir()
    (folder / "all.yaml").write_bytes(subprocess.check_output(render))
    (folder / "kustomization.yaml").write_text("resources: [all.yaml]\n")
    apply = ["apply", "--server-side", "--cache-dir", root / "cache", "-f", folder / "all.yaml"]
    ours = first_and_repeated(root, lambda _: [OSDC, "-C", root, "--sandbox", "deploy", CLUSTER])
    theirs = first_and_repeated(root, lambda config: [kubectl, "--kubeconfig", config, *apply])
    yield "first deploy", ours[0], "kubectl apply", theirs[0], 1.2
    yield "unchanged deploy", ours[1], "kubectl apply", theirs[1], 0.75
    yield (
        "render",
        seconds(render, 5),
        "kubectl kustomize",
        seconds([kubectl, "kustomize", folder], 5),
        1,
    )
    yield (
        "--help",
        seconds([OSDC, "--help"], 21),
        "empty Python",
        seconds([sys.executable, "-c", ""], 21),
        7,
    )


def main():
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name in ("clusters.yaml", "modules"):
            (root / name).symlink_to(SHARED / "pytorch-fleet" / name)
        for name, ours, baseline, theirs, target in measure(root):
            ratio = ours / theirs
            missed |= ratio > target
            verdict = "MISSED" if ratio > target else "met"
            figures = f"{ours:.3f} s, {baseline} {theirs:.3f} s, ratio {ratio:.2f}"
            print(f"{name}: {figures}, target {target} {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
