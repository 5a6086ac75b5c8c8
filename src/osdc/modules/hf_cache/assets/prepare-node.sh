#!/bin/sh
set -eu

# Socket buffers count towards rclone's memory limit. This is the pod's own network namespace.
initial=$((TCP_RMEM_MAX < 131072 ? TCP_RMEM_MAX : 131072))
echo "4096 $initial $TCP_RMEM_MAX" >/proc/sys/net/ipv4/tcp_rmem

# A mount made in a container reaches the host only below a shared mount.
holder=$(nsenter -t 1 -m -- findmnt --noheadings --first-only --output TARGET --target /mnt)
nsenter -t 1 -m -- mount --make-shared "$holder"
