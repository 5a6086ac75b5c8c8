"""`python -m osdc` in the agents' image, which lacks the command line but for `compactor run`."""

import sys

from osdc.agents.compactor import service
from osdc.model.errors import describe

if __name__ == "__main__":
    if sys.argv[1:] != ["compactor", "run"]:
        sys.exit("error: the only command of this image is `compactor run`")
    try:
        service.run(None)
    except Exception as error:
        sys.exit(f"error: {describe(error)}")
