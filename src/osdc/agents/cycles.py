"""The loop of an agent that repeats one job. Standard library only: it also ships in ConfigMaps."""

import logging
import random
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

log = logging.getLogger(__name__)


def repeat(work: Callable[[], None], seconds: float, *, retry_seconds: float = 0) -> NoReturn:
    """Call `work` until SIGTERM. A failure is logged, and tried again after `retry_seconds`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    while True:
        pause = seconds
        try:
            work()
        except Exception as error:
            log.error("cycle failed: %s: %s", type(error).__name__, error)
            pause = min(seconds, retry_seconds or seconds)
        # Nodes that started together must not keep asking together.
        time.sleep(pause * random.uniform(0.9, 1.1))
