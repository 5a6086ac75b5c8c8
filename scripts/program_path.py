"""Print where a pinned program is, installing it if need be."""

import sys

from osdc.clients import programs

print(programs.find(sys.argv[1]))
