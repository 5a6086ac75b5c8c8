monitors:
  - name: git-cache-central
    kind: PodMonitor
    namespace: kube-system
    labels: {app: git-cache-central}
    per_node: true
  - name: git-cache-warmer
    kind: PodMonitor
    namespace: kube-system
    labels: {app: git-cache-warmer}
    per_node: true

alerts:
  - alert: GitCacheStale
    expr: time() - git_cache_central_last_success_timestamp_seconds > 3600
    for: 30m
    severity: warning
    summary: "{{ $labels.pod }} has not fetched the repositories for over an hour"
    description: Checkouts download more and more. Run `kubectl logs -n kube-system {{ $labels.pod }}`.
