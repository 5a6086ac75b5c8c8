# yaml-language-server: $schema=../../../schemas/pool.json
#
# Each job has a small runner pod that talks to GitHub. They all run on the fleet of this
# name, whatever its instance types, so that they take no free capacity from the jobs.
fleet:
  name: c7i-runner
  arch: amd64
  instances:
    - type: c7i.4xlarge
      weight: 100
      node_disk_size: 100
