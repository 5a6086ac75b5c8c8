# A fleet set up as PyTorch's was in April 2026, at a smaller size.
# It is broken on purpose: `osdc check` finds the budgets and the timeout.
clusters:
  april:
    region: us-east-2
    cluster_name: example-april
    modules: [karpenter, arc, git-cache, nodepools, arc-runners]
    base:
      base_node_count: 6
    git_cache:
      repositories: [example/monorepo]
    nodepools:
      cpu_disruption_budget: "100%"
      gpu_disruption_budget: "100%"
      cpu_consolidate_after: 20m
      gpu_consolidate_after: 3h
    arc-runners:
      github_config_url: https://github.com/example
      github_secret_name: example-app
      prepare_job_timeout_seconds: 900
