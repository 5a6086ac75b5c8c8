# Alerts by the module that they watch. A module's group is deployed only while the module runs.
# $control_plane stands for the namespaces of the controllers.

cluster-basics:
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

node-init:
  - alert: NodeStartupTaintTooOld
    expr: kube_node_spec_taint{key=~"node-init[.]osdc[.]io/.+|git-cache-not-ready"} == 1
    for: 20m
    severity: critical
    summary: Node {{ $labels.node }} still has the taint {{ $labels.key }}
    description: It takes no job. `osdc doctor` says whether the taint's DaemonSet is failing or gone.

harbor:
  - alert: HarborDown
    expr: up{job="harbor"} == 0 or absent(up{job="harbor"})
    for: 5m
    severity: critical
    summary: Harbor is down in whole or in part
    description: Pulls fall back to the rate-limited upstreams. Run `kubectl get pods -n harbor-system`.

node-compactor:
  - alert: NodeCompactorReconcileErrors
    expr: rate(node_compactor_reconcile_cycles_total{status="error"}[5m]) > 0
    for: 15m
    severity: critical
    summary: The node compactor's cycles keep failing
    description: Nodes that it closed stay closed. Run `kubectl logs -n kube-system -l app=node-compactor`.
  - alert: NodeCompactorNotCycling
    # Summed, because only the leader cycles.
    expr: absent(sum(rate(node_compactor_reconcile_cycles_total{status="success"}[5m])) > 0)
    for: 10m
    severity: critical
    summary: The node compactor is absent or has stopped
    description: Nodes that it closed stay closed. Run `kubectl get pods -n kube-system -l app=node-compactor`.

nodelocaldns:
  - alert: NodeLocalDNSSetupErrors
    expr: increase(coredns_nodecache_setup_errors_total[5m]) > 0
    for: 5m
    severity: critical
    summary: NodeLocal DNS cannot set up {{ $labels.errortype }} on {{ $labels.node }}
    description: Look-ups on that node may fail. Read the log of {{ $labels.pod }} in kube-system.
  - alert: NodeLocalDNSPodRestarting
    expr: increase(kube_pod_container_status_restarts_total{container="node-cache"}[15m]) > 0
    for: 10m
    severity: warning
    summary: "{{ $labels.pod }} restarted"
    description: Run `kubectl logs --previous -n kube-system {{ $labels.pod }}`.
  - alert: NodeLocalDNSDaemonSetDegraded
    expr: kube_daemonset_status_number_unavailable{daemonset="node-local-dns"} > 0
    for: 15m
    severity: warning
    summary: NodeLocal DNS is unavailable on {{ $value }} nodes
    description: Run `kubectl get pods -n kube-system -l k8s-app=node-local-dns -o wide`.

karpenter:
  - alert: KarpenterNodeClaimNotReady
    expr: >-
      sum(increase(karpenter_nodeclaims_created_total[15m])) > 0
      unless sum(increase(karpenter_nodes_created_total[15m])) > 0
    for: 15m
    severity: critical
    summary: Karpenter asks for nodes and none arrives
    description: Run `kubectl describe nodeclaims`. Look for a lack of capacity, a quota or a bad AMI.
  - alert: CapacityReservationEndingSoon
    # A reservation without an end reads as 0.
    expr: (max by (id) (osdc_capacity_reservation_end_time) > 0) - time() < 3 * 86400
    for: 15m
    severity: warning
    summary: The reservation {{ $labels.id }} ends in {{ $value | humanizeDuration }}
    description: Its nodes end with it. Extend it, or put another into `capacity_reservation_ids`.

arc:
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

git-cache:
  - alert: GitCacheStale
    expr: time() - git_cache_central_last_success_timestamp_seconds > 3600
    for: 30m
    severity: warning
    summary: "{{ $labels.pod }} has not fetched the repositories for over an hour"
    description: Checkouts download more and more. Run `kubectl logs -n kube-system {{ $labels.pod }}`.

zombie-cleanup:
  - alert: ZombieCleanupCapReached
    expr: zombie_cleanup_pods_skipped > 0
    for: 5m
    severity: warning
    summary: Zombie cleanup left {{ $value }} stuck pods for its next run
    description: So many at once point to a common cause. Read the last run's log in arc-runners.
  - alert: ZombieCleanupFailing
    expr: zombie_cleanup_runs_total{status="failure"} > 0
    for: 90m
    severity: warning
    summary: Zombie cleanup keeps failing
    description: Run `kubectl logs -n arc-runners -l app=zombie-cleanup`.

harbor-cache-recovery:
  - alert: HarborCacheRecoveryFailing
    # Failed Jobs stay on record, so a later success has to end the alert.
    expr: >-
      kube_job_status_failed{namespace="harbor-system", job_name=~"harbor-cache-recovery-.+"} > 0
      unless on (namespace, job_name) (
      kube_job_status_start_time{namespace="harbor-system"} < on (namespace) group_left ()
      kube_cronjob_status_last_successful_time{cronjob="harbor-cache-recovery"}
      )
    for: 15m
    severity: critical
    summary: "{{ $labels.job_name }} failed, and no run has succeeded since"
    description: Run `kubectl logs -n harbor-system job/{{ $labels.job_name }}`.
  - alert: HarborCacheRecoveryOOM
    expr: >-
      kube_pod_container_status_terminated_reason{container="harbor-cache-recovery", reason="OOMKilled"} == 1
    for: 10m
    severity: warning
    summary: "{{ $labels.pod }} ran out of memory"
    description: It lists every pod of the cluster. Look for a pile of leftover pods.
  - alert: HarborCacheRecoveryStale
    # Counts from its creation if it never succeeded, and spares a slow schedule that is on time.
    expr: >-
      time() - (
      kube_cronjob_status_last_successful_time{cronjob="harbor-cache-recovery"}
      or kube_cronjob_created{cronjob="harbor-cache-recovery"}
      ) > 1800
      unless (
      kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time
      and kube_cronjob_next_schedule_time > time()
      )
    for: 5m
    severity: warning
    summary: Harbor cache recovery last succeeded {{ $value | humanizeDuration }} ago
    description: Run `kubectl describe cronjob -n harbor-system harbor-cache-recovery`.
