#!/bin/sh
# The enforcer bars the direct route to each of HOSTS, and to nothing else.
set -eu
curl --silent --show-error --output /dev/null --max-time 20 "$OPEN_URL"
for host in $HOSTS; do
  if curl --silent --output /dev/null --max-time 20 "https://$host/"; then
    echo "::error::$host is reachable past the cache"
    exit 1
  fi
done
