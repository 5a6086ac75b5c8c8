"""Labels, annotations and namespaces that more than one part of osdc relies on."""

SYSTEM_NAMESPACE = "osdc-system"
ARC_NAMESPACE = "arc-systems"
RUNNER_NAMESPACE = "arc-runners"

MODULE = "osdc.io/module"
RUNNER_CLASS = "osdc.io/runner-class"
COMPACTED = "osdc.io/node-compactor"
CLEARS_TAINT = "osdc.io/clears-taint"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

FLEET = "node-fleet"
INSTANCE_TYPE = "instance-type"
WORKLOAD_TYPE = "workload-type"
NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
GPU_COUNT = "karpenter.k8s.aws/instance-gpu-count"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
KUBERNETES_INSTANCE_TYPE = "node.kubernetes.io/instance-type"

RUNNER_WORKLOAD = "github-runner"
BUILDKIT_WORKLOAD = "buildkit"
RUNNER_POD_FLEET = "c7i-runner"
BASE_NODE_LABELS = {"role": "base-infrastructure"}

BASE_TAINT = "CriticalAddonsOnly"
STARTUP_TAINT_PREFIX = "node-init.osdc.io/"
REFRESH_TAINT = "deploy.osdc.io/refresh-pending"
DISRUPTED_TAINT = "karpenter.sh/disrupted"
COMPACTOR_TAINT = "node-compactor.osdc.io/consolidating"

JOB_TEMPLATE_FILE = "job-pod.yaml"
WRAPPER_FILE = "wrapper.js"
PREPARE_TIMEOUT_VARIABLE = "ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS"
