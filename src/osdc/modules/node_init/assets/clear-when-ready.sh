#!/bin/sh
# Clear a startup taint once READY_FILE exists, or at the deadline: a cache that is down
# must not keep a node from working.
set -eu
trap 'exit 0' TERM INT

deadline=$(($(date +%s) + READY_TIMEOUT_SECONDS))
until [ -e "$READY_FILE" ]; do
  if [ "$(date +%s)" -ge "$deadline" ]; then
    echo "warning: not ready after ${READY_TIMEOUT_SECONDS}s; jobs start without this cache" >&2
    break
  fi
  sleep 1
done
python3 taint_remover.py "$TAINT"

while :; do
  sleep 3600 &
  wait $!
done
