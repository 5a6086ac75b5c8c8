#!/bin/sh
# Failures only warn: until this container ends, nothing can clear the node's startup taint.
set -u

# Socket buffers count towards rclone's memory limit. This is the pod's own network namespace.
initial=$((TCP_RMEM_MAX < 131072 ? TCP_RMEM_MAX : 131072))
echo "4096 $initial $TCP_RMEM_MAX" >/proc/sys/net/ipv4/tcp_rmem ||
  echo "warning: cannot cap socket buffers; rclone may run out of memory" >&2

# A mount made in a container reaches the host only below a shared mount.
share_mnt() {
  holder=$(nsenter -t 1 -m -- findmnt --noheadings --first-only --output TARGET --target /mnt) &&
    nsenter -t 1 -m -- mount --make-shared "$holder"
}
share_mnt || echo "warning: cannot make /mnt shared; rclone may not start" >&2
