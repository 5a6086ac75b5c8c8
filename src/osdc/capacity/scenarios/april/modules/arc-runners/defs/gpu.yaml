runner:
  name: gpu
  instance_type: g5.12xlarge
  vcpu: 11
  memory: 40Gi
  gpu: 1
