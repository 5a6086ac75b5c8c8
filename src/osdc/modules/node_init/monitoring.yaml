alerts:
  - alert: NodeStartupTaintTooOld
    expr: kube_node_spec_taint{key=~"node-init[.]osdc[.]io/.+|git-cache-not-ready"} == 1
    for: 20m
    severity: critical
    summary: Node {{ $labels.node }} still has the taint {{ $labels.key }}
    description: It takes no job. `osdc doctor` says whether the taint's DaemonSet is failing or gone.
