#!/bin/sh
# Run Python with the given arguments, once the programs named in TOOLS are there.
set -eu

for tool in $TOOLS; do
  command -v "$tool" >/dev/null || apk add --no-cache "$tool"
done
exec python3 "$@"
