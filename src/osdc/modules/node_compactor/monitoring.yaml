monitors:
  - {name: node-compactor, namespace: kube-system, labels: {app: node-compactor}}

alerts:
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
