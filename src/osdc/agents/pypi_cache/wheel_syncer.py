"""Copy wheels that the bucket has and the wheelhouse lacks. Nothing is replaced or deleted."""

import argparse
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from osdc.agents import cycles
from osdc.agents.pypi_cache.bucket import Bucket

log = logging.getLogger(__name__)

_WHEEL_NAME = re.compile(r"\w[\w.+!-]*\.whl", re.ASCII)


def _copy(bucket: Bucket, key: str, wheel: Path, heartbeat: Path) -> None:
    # pypiserver lists no name that starts with a dot, so no client sees half a wheel.
    partial = wheel.with_name(".partial")
    try:
        bucket.download(key, partial, heartbeat.touch)
        partial.replace(wheel)
    finally:
        partial.unlink(missing_ok=True)


def sync(bucket: Bucket, wheelhouse: Path, slugs: Sequence[str], heartbeat: Path) -> None:
    for slug in slugs:
        folder = wheelhouse / slug
        folder.mkdir(parents=True, exist_ok=True)
        present = {path.name for path in folder.iterdir()}
        for key in bucket.keys(f"{slug}/"):
            name = key.removeprefix(f"{slug}/")
            if name in present or not name.endswith(".whl"):
                continue
            if not _WHEEL_NAME.fullmatch(name):
                log.warning("skipping %r, which is not a wheel directly under %s/", key, slug)
                continue
            try:
                _copy(bucket, key, folder / name, heartbeat)
                log.info("copied %s", key)
            except (BotoCoreError, ClientError, OSError) as error:
                log.error("cannot copy %s: %s", key, error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bucket", required=True)
    parser.add_argument("--heartbeat", type=Path, required=True)
    parser.add_argument("--wheelhouse", type=Path, required=True)
    parser.add_argument("--interval", type=float, default=60)
    parser.add_argument("slugs", nargs="+")
    options = parser.parse_args()
    bucket = Bucket(options.bucket)

    def cycle() -> None:
        options.heartbeat.touch()
        sync(bucket, options.wheelhouse, options.slugs, options.heartbeat)

    cycles.repeat(cycle, options.interval)


if __name__ == "__main__":
    main()
