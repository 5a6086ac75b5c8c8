#!/bin/sh
# pip works, from the index that the job was given.
set -eu
case "${PIP_INDEX_URL:-}" in
  *"$INDEX"*) ;;
  *) echo "::error::PIP_INDEX_URL is '${PIP_INDEX_URL:-}', which lacks $INDEX"; exit 1 ;;
esac
pip install --no-cache-dir --target "$(mktemp -d)" six
