#!/bin/sh
# A clone borrows its objects from the node's cache.
set -eu
clone=$(mktemp -d)
git clone --quiet --no-checkout --reference "$CACHED" "$URL" "$clone"
test -s "$clone/.git/objects/info/alternates"
git -C "$clone" log -1 --oneline
