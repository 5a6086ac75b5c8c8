#!/bin/sh
# HAProxy can read resolv.conf itself, but then asks over UDP, which cuts a long answer short.
set -eu

address=$(awk '$1 == "nameserver" { print $2; exit }' /etc/resolv.conf)
case $address in
'')
  echo "/etc/resolv.conf names no nameserver" >&2
  exit 1
  ;;
*:*) export NAMESERVER="[$address]" ;;
*) export NAMESERVER="$address" ;;
esac
exec haproxy -W -db -f /etc/balancer/haproxy.cfg
