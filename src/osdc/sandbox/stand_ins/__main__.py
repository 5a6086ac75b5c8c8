"""Run the stand-ins."""

import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    Path(sys.argv[2]).touch()
    signal.pause()
