monitors:
  - name: nodelocaldns
    kind: PodMonitor
    namespace: kube-system
    labels: {k8s-app: node-local-dns}
    ports: [metrics, setup-metrics]
    keep: [coredns_(dns_responses|cache_hits|cache_misses|nodecache_setup_errors)_total]
    per_node: true
    rank: -1

alerts:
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
