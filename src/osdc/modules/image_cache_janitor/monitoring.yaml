monitors:
  - name: image-cache-janitor
    kind: PodMonitor
    namespace: kube-system
    labels: {app: image-cache-janitor}
    keep: [image_cache_janitor_(cache_size_bytes|gc_(evictions|eviction_errors)_total)]
    per_node: true
