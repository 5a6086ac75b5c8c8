monitors:
  - name: harbor
    namespace: harbor-system
    labels: {app: harbor, release: harbor}
    ports: [http-metrics]

alerts:
  - alert: HarborDown
    expr: up{job="harbor"} == 0 or absent(up{job="harbor"})
    for: 5m
    severity: critical
    summary: Harbor is down in whole or in part
    description: Pulls fall back to the rate-limited upstreams. Run `kubectl get pods -n harbor-system`.
