monitors:
  - name: arc-controller
    kind: PodMonitor
    namespace: arc-systems
    labels: {app.kubernetes.io/name: gha-rs-controller}
  - name: arc-listeners
    kind: PodMonitor
    namespace: arc-systems
    labels: {app.kubernetes.io/component: runner-scale-set-listener}
    endpoint: {interval: 3m}

alerts:
  - alert: ARCListenerStall
    expr: gha_assigned_jobs > 0 and changes(gha_assigned_jobs[10m]) == 0
    for: 15m
    severity: critical
    summary: The assigned jobs of {{ $labels.name }} have stopped changing
    description: Run `osdc heal-arc-check`, then `osdc why` for this runner.
  - alert: RunnerJobsPendingTooLong
    # The priority class leaves out placeholders, which may wait for ever.
    expr: >-
      count(
      kube_pod_status_phase{namespace="arc-runners", phase="Pending"} == 1
      and on (pod) kube_pod_status_phase{namespace="arc-runners", phase="Pending"} offset 20m == 1
      and on (pod) kube_pod_info{namespace="arc-runners", priority_class=~"arc-runner|arc-workflow"}
      )
    for: 2m
    severity: critical
    summary: "{{ $value }} runner or job pods have been pending for over 20 minutes"
    description: Run `osdc why` for one of the pending pods in arc-runners.
  - alert: NodeRefreshTaintTooOld
    expr: >-
      count(
      kube_node_spec_taint{key="deploy.osdc.io/refresh-pending"}
      and on (node) kube_node_spec_taint{key="deploy.osdc.io/refresh-pending"} offset 12h
      )
    for: 15m
    severity: warning
    summary: "{{ $value }} nodes have waited for their refresh for over 12 hours"
    description: They cost money and take no job. `osdc doctor` says what holds them.
