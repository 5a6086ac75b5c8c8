#!/bin/sh
# Copy the node's hooks into the pod, so that an update on the node cannot change a running job.
set -eu

waited=0
until [ -f "$HOST_HOOKS/dist/index.js" ] && [ -f "$HOST_HOOKS/.version" ]; do
  if [ "$waited" -ge "$WAIT_SECONDS" ]; then
    echo "no hooks after $waited s: is runner-hooks-warmer running on this node?" >&2
    exit 1
  fi
  sleep 10
  waited=$((waited + 10))
done
cp -R "$HOST_HOOKS/dist" "$HOST_HOOKS/.version" "$POD_HOOKS/"
