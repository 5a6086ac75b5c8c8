#!/bin/bash
# Prepares a base node before its kubelet starts. Any change here replaces the base nodes.
set -euo pipefail

root=${NODE_ROOT:-}
metadata=${NODE_METADATA_URL:-http://169.254.169.254}

fetch() { curl --fail --silent --show-error --retry 5 --max-time 10 "$@"; }
token=$(fetch -X PUT -H "X-aws-ec2-metadata-token-ttl-seconds: 60" "$metadata/latest/api/token")
zone=$(fetch -H "X-aws-ec2-metadata-token: $token" "$metadata/latest/meta-data/placement/availability-zone")
address=$(fetch -H "X-aws-ec2-metadata-token: $token" "$metadata/latest/meta-data/ipv6")

mkdir -p "$root/etc/eks/nodeadm.d" "$root/etc/sysctl.d"
cat >"$root/etc/eks/nodeadm.d/50-zone.yaml" <<EOF
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    flags:
      - --node-labels=ipam.osdc.internal/eni-config=$zone
EOF

echo "$address harbor # managed-by: osdc-harbor-mirror" >>"$root/etc/hosts"

# containerd falls back to `server`, so images still arrive while Harbor is down.
mirror() {
  local registry=$1 project=$2 upstream=${3:-https://$1}
  mkdir -p "$root/etc/containerd/certs.d/$registry"
  cat >"$root/etc/containerd/certs.d/$registry/hosts.toml" <<EOF
server = "$upstream"

[host."http://harbor:30002/v2/$project"]
  capabilities = ["pull", "resolve"]
  override_path = true
  skip_verify = true
EOF
}
mirror docker.io dockerhub-cache https://registry-1.docker.io
mirror ghcr.io ghcr-cache
mirror public.ecr.aws ecr-public-cache
mirror nvcr.io nvcr-cache
mirror registry.k8s.io k8s-cache
mirror quay.io quay-cache

echo "vm.max_map_count = 262144" >"$root/etc/sysctl.d/90-osdc.conf"
echo 262144 >"$root/proc/sys/vm/max_map_count"
