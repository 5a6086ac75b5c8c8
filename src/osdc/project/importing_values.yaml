# What PyTorch's implementation has in its code, where osdc has another default or none.
# `init --from` writes these under `defaults` unless they are set there.
defaults:
  arc:
    chart_version: 0.14.1-jeanschmidt.18
    queue_url: https://hud.pytorch.org/api/clickhouse/queued_jobs_aggregate?parameters=%7B%22queuedThresholdMinutes%22%3A0%2C%22maxAgeDays%22%3A3%2C%22orgs%22%3A%5B%22pytorch%22%5D%2C%22repo%22%3A%22%22%7D
    queue_token_secret: pytorch-hud-token
  nodepools:
    cpu_consolidate_after: 20m
    gpu_consolidate_after: 3h
  node_compactor:
    interval_seconds: 7
  hf_cache:
    bucket_prefix: pytorch-hf-model-cache
  pypi_cache:
    wheel_bucket: pytorch-pypi-wheel-cache
    extra_index_url: https://download.pytorch.org
  canary:
    repository: pytorch/pytorch-canary
    workload_repository: pytorch/pytorch
    workload_prefix: mt-
  monitoring:
    alert_labels: {team: pytorch-dev-infra, priority: P3}
    namespaced_jobs: true

# Into every such block, as a cluster's replaces that of `defaults` whole.
arc-runners:
  prepare_job_timeout_seconds: 7200

# For a cluster that runs BuildKit and names no arm64 type.
buildkit:
  arm64_instance_type: m8gd.24xlarge

# Defaults that are not carried over, reported where a cluster relied on one.
dropped:
  nodepools.cpu_disruption_budget: 100%, which can replace every node at once; it is now 20%
  nodepools.gpu_disruption_budget: 100%, which can replace every node at once; it is now 20%
  nodepools.baremetal_consolidate_after: that of other nodes; it is now 1h
  node_compactor.enabled: off for the pools; it is now on
