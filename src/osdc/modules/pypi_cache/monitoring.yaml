monitors:
  - {name: pypi-cache, namespace: pypi-cache, labels: {app: pypi-cache}, rank: 1}
