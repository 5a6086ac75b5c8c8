runner:
  name: cpu-small
  instance_type: m7i.24xlarge
  vcpu: 8
  memory: 32Gi
