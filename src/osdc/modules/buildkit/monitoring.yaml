monitors:
  - {name: buildkit, namespace: buildkit, labels: {app: buildkitd}}
  - name: buildkit-haproxy
    namespace: buildkit
    labels: {app: buildkitd-lb}
    keep: [haproxy_(backend|frontend)_.*]
