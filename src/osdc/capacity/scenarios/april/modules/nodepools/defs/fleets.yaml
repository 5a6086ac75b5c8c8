fleets:
  - name: c7i-runner
    arch: amd64
    instances:
      - {type: c7i.8xlarge, weight: 100, node_disk_size: 200}
  - name: m7i
    arch: amd64
    instances:
      - {type: m7i.24xlarge, weight: 100, node_disk_size: 1500}
      - {type: m7i.12xlarge, weight: 50, node_disk_size: 800}
  - name: g5
    arch: amd64
    gpu: true
    instances:
      - {type: g5.12xlarge, weight: 100, node_disk_size: 600, has_nvme: true}
      - {type: g5.24xlarge, weight: 50, node_disk_size: 600, has_nvme: true}
