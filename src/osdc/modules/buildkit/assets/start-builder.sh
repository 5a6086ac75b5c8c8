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
exec buildkitd --root "$CACHE_DIR/$slot" "$@"
