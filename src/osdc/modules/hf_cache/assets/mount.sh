#!/bin/sh
# Mount the bucket at MOUNT_POINT. rclone takes its other options from RCLONE_* variables.
set -eu

# Reads the mount table, because a dead mount answers nothing else.
mounted() { grep -qF " $MOUNT_POINT fuse" /proc/self/mounts; }

# A killed rclone leaves a dead mount, over which no job pod can start.
unmount() {
  while mounted; do fusermount3 -uz "$MOUNT_POINT"; done
}

rm -f "$READY_FILE"
unmount
mkdir -p "$MOUNT_POINT" "$RCLONE_CACHE_DIR"

size=$CACHE_MAX_SIZE
case $size in
*%)
  disk_kib=$(df -Pk "$RCLONE_CACHE_DIR" | awk 'NR == 2 { print $2 }')
  size=$((disk_kib * ${size%\%} / 100))K
  ;;
esac

rclone mount ":s3:$BUCKET" "$MOUNT_POINT" --read-only --allow-other --vfs-cache-max-size "$size" &
rclone=$!
trap 'kill "$rclone"; wait "$rclone" || true; unmount; exit 0' TERM INT

# Ready means that the bucket can be listed, not only that rclone started.
while kill -0 "$rclone" 2>/dev/null; do
  if mounted && timeout 20 ls "$MOUNT_POINT" >/dev/null; then
    touch "$READY_FILE"
    break
  fi
  sleep 1
done

wait "$rclone" || echo "rclone exited with status $?" >&2
rm -f "$READY_FILE"
unmount
exit 1
