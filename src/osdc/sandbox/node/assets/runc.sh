#!/bin/sh
# runc, for a node that may write only its own memory cgroup: drop every other resource.
set -eu
previous=""
for word in "$@"; do
  if [ "$previous" = --bundle ]; then
    kept="{}"
    [ ! -e /etc/osdc/limits ] || kept="{memory}"
    config=$(jq -c "del(.linux.cgroupsPath) | .linux.resources |= $kept" "$word/config.json")
    printf %s "$config" >"$word/config.json"
  fi
  previous=$word
done
exec runc "$@"
