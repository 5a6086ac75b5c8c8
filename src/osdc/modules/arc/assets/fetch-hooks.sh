#!/bin/sh
# Install one release of the container hooks in HOOKS_DIR, unless it is there already.
set -eu

if [ -f "$HOOKS_DIR/dist/index.js" ] && [ "$(cat "$HOOKS_DIR/.version" 2>/dev/null)" = "$HOOKS_VERSION" ]; then
  echo "hooks $HOOKS_VERSION are in place"
  exit 0
fi

# On the same file system as dist/, so that the swap is a rename.
work=$(mktemp -d "$HOOKS_DIR/.fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT

wget -q -T 60 -O "$work/hooks.zip" "$HOOKS_URL"
if [ -n "$HOOKS_SHA256" ]; then
  echo "$HOOKS_SHA256  $work/hooks.zip" | sha256sum -c -
fi
unzip -q "$work/hooks.zip" -d "$work/unpacked"

new="$work/unpacked"
[ -f "$new/index.js" ] || new="$new/dist"
if [ ! -f "$new/index.js" ]; then
  echo "$HOOKS_URL holds no index.js" >&2
  exit 1
fi

chmod -R a+rX "$new"
[ ! -e "$HOOKS_DIR/dist" ] || mv "$HOOKS_DIR/dist" "$work/old"
mv "$new" "$HOOKS_DIR/dist"
echo "$HOOKS_VERSION" >"$HOOKS_DIR/.version"
echo "installed hooks $HOOKS_VERSION"
