"""A node's user data. Any change to its bytes replaces the node, so its layout is fixed."""

from functools import lru_cache

_HEAD = """\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="{boundary}"
"""
_NODE_CONFIG = """
--{boundary}
Content-Type: application/node.eks.aws

---
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      cpuManagerPolicy: static
      topologyManagerPolicy: {policy}
      topologyManagerScope: {scope}
{options}      containerLogMaxSize: 50Mi
      containerLogMaxFiles: 5
"""
_PREFER_CLOSEST = """\
      topologyManagerPolicyOptions:
        prefer-closest-numa-nodes: "true"
"""
_SCRIPT = """
--{boundary}
Content-Type: text/x-shellscript; charset="us-ascii"

{script}
"""


@lru_cache(maxsize=64)
def user_data(policy: str, scope: str = "container", script: str = "") -> str:
    boundary = "==BOUNDARY=="
    while boundary in script:
        boundary += "="
    options = _PREFER_CLOSEST if policy in {"best-effort", "restricted"} else ""
    layout = _HEAD + _NODE_CONFIG + (_SCRIPT if script else "") + "\n--{boundary}--\n"
    return layout.format(
        boundary=boundary, policy=policy, scope=scope, options=options, script=script.rstrip("\n")
    )
