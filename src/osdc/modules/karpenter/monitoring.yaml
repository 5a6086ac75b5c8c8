monitors:
  - name: karpenter
    namespace: karpenter
    labels: {app.kubernetes.io/name: karpenter}
    ports: [http-metrics]
    keep:
      - karpenter_(nodes|nodeclaims)_(created|terminated|disrupted)_total
      - karpenter_nodepools_(usage|limit|allowed_disruptions)
      - karpenter_cloudprovider_errors_total
      - karpenter_scheduler_(queue_depth|unschedulable_pods_count)

alerts:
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
