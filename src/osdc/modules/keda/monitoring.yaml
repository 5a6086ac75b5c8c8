monitors:
  - {name: keda, namespace: keda, labels: {app.kubernetes.io/name: keda-operator}, keep: [keda_.*]}
