#!/bin/sh
# Install the Debian packages whose programs the tests run, if any is missing.
set -eu

packages="docker-registry fuse3 git haproxy iproute2 iptables libnginx-mod-http-js nginx openssl
  prometheus rclone rsync unzip util-linux wget"
command -v containerd >/dev/null || packages="$packages containerd"
command -v node >/dev/null || packages="$packages nodejs"

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here. Tests that need one of these programs will be skipped: $packages" >&2
  exit 0
fi

missing=""
for package in $packages; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=""
[ "$(id -u)" -eq 0 ] || sudo=sudo
echo "Installing$missing" >&2
if ! $sudo true; then
  echo "That takes root or sudo. Tests that need one of these packages will be skipped." >&2
  exit 0
fi

# The tests start their own servers on loopback, so keep the packages from starting theirs.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  printf '#!/bin/sh\nexit 101\n' | $sudo tee "$policy" >/dev/null
  $sudo chmod +x "$policy"
  trap '$sudo rm -f "$policy"' EXIT
fi
$sudo apt-get update -qq
# shellcheck disable=SC2086 # one word per package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
