#!/bin/sh
# A builder of ARCH builds an image. A client that waits in the queue gives up, so try again.
set -eu
context=$(mktemp -d)
# shellcheck disable=SC2016 # the builder expands it
printf 'FROM alpine:3.21\nRUN test "$(uname -m)" = %s && sleep %s\n' "$MACHINE" "$HOLD_SECONDS" >"$context/Dockerfile"
for attempt in $(seq 60); do
  if buildctl --addr "tcp://buildkitd-$ARCH.buildkit:1234" build --no-cache --frontend dockerfile.v0 \
    --local "context=$context" --local "dockerfile=$context"; then
    exit 0
  fi
  echo "attempt $attempt failed"
  sleep 10
done
exit 1
