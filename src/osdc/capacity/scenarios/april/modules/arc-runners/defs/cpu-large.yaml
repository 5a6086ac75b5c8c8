runner:
  name: cpu-large
  instance_type: m7i.24xlarge
  vcpu: 30
  memory: 112Gi
