alerts:
  - alert: NodeNotReady
    expr: kube_node_status_condition{condition="Ready", status="true"} == 0
    for: 5m
    severity: critical
    summary: Node {{ $labels.node }} is not ready
    description: Run `kubectl describe node {{ $labels.node }}`, and read its kubelet's journal.
  - alert: ControlPlaneCrashLoop
    expr: increase(kube_pod_container_status_restarts_total{namespace=~"$control_plane"}[1h]) > 5
    for: 15m
    severity: critical
    summary: "{{ $labels.namespace }}/{{ $labels.pod }} keeps restarting"
    description: Run `kubectl logs --previous -n {{ $labels.namespace }} {{ $labels.pod }}`.
  - alert: PlatformContainerOOMKilled
    expr: >-
      increase(kube_pod_container_status_restarts_total[15m]) > 0
      and on (namespace, pod, container)
      kube_pod_container_status_last_terminated_reason{reason="OOMKilled"} == 1
    for: 1m
    severity: warning
    summary: "{{ $labels.namespace }}/{{ $labels.pod }} ran out of memory"
    description: Raise the memory limit of the container {{ $labels.container }}.
  - alert: NodeConntrackHighWarn
    expr: node_nf_conntrack_entries / node_nf_conntrack_entries_limit > 0.8
    for: 5m
    severity: warning
    summary: The connection table of {{ $labels.node }} is over 80% full
    description: Look for a job on that node that opens connections without closing them.
  - alert: NodeConntrackHighCritical
    expr: node_nf_conntrack_entries / node_nf_conntrack_entries_limit > 0.95
    for: 2m
    severity: critical
    summary: The connection table of {{ $labels.node }} is over 95% full
    description: A full table drops new connections. Cordon the node, and find the job that fills it.
  - alert: NodeConntrackMetricMissing
    expr: absent(node_nf_conntrack_entries)
    for: 10m
    severity: warning
    summary: No node reports its connection table
    description: Check node-exporter and Alloy. If Alloy is down, no other alert can fire.
  - alert: GPUDoublebitECCError
    expr: increase(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL[5m]) > 0
    for: 1m
    severity: critical
    summary: GPU {{ $labels.gpu }} of {{ $labels.node }} had an uncorrectable memory error
    description: Results from this GPU may be wrong. Replace the node.
  - alert: GPUXIDCriticalError
    expr: >-
      DCGM_FI_DEV_XID_ERRORS == 48 or DCGM_FI_DEV_XID_ERRORS == 79
      or DCGM_FI_DEV_XID_ERRORS == 94 or DCGM_FI_DEV_XID_ERRORS == 95
    for: 1m
    severity: critical
    summary: GPU {{ $labels.gpu }} of {{ $labels.node }} reported XID {{ $value }}
    description: This XID means a memory fault or a GPU that left the bus. Replace the node.
  - alert: GPURowRemapFailure
    expr: DCGM_FI_DEV_ROW_REMAP_FAILURE > 0
    for: 1m
    severity: critical
    summary: GPU {{ $labels.gpu }} of {{ $labels.node }} could not remap a memory row
    description: Replace the node. Report a reserved instance to AWS, or it may come back.
  - alert: GPUTemperatureCritical
    expr: DCGM_FI_DEV_GPU_TEMP > 95
    for: 5m
    severity: critical
    summary: GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} degrees
    description: It is being throttled. Replace the node.
