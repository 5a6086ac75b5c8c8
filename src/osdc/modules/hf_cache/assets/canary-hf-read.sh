#!/bin/sh
# The model cache is mounted read-only, and MODEL, if there is one, reads to its end.
set -eu
grep " $HF_HOME fuse" /proc/mounts
ls "$HF_HOME"
if touch "$HF_HOME/.osdc-test" 2>/dev/null; then
  echo "::error::$HF_HOME is writable"
  exit 1
fi
[ -n "$MODEL" ] || exit 0
files="$HF_HOME/hub/models--$(echo "$MODEL" | sed 's|/|--|')/snapshots"
[ -n "$(find -L "$files" -type f)" ]
find -L "$files" -type f -exec cksum {} +
