#!/bin/sh
# Run buildkitd in the first folder of CACHE_DIR that no other builder on this node holds.
# A new pod thus inherits a warm cache, and old pods leave no folders behind to fill the disk.
set -eu

slot=0
until exec 9>"$CACHE_DIR/$slot.lock" && flock -n 9; do
  slot=$((slot + 1))
  if [ "$slot" -ge 1000 ]; then
    echo "cannot lock any folder in $CACHE_DIR" >&2
    exit 1
  fi
done

# A privileged container sees the node's cgroups, where builds would escape the pod's limits and
# pinned cores. From v0.28, the image's entry point gives buildkitd a view of its own.
daemon=$(command -v buildkitd-entrypoint || echo buildkitd)
exec "$daemon" --root "$CACHE_DIR/$slot" "$@"
