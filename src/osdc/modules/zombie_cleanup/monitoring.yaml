alerts:
  - alert: ZombieCleanupCapReached
    expr: zombie_cleanup_pods_skipped > 0
    for: 5m
    severity: warning
    summary: Zombie cleanup left {{ $value }} stuck pods for its next run
    description: So many at once point to a common cause. Read the last run's log in arc-runners.
  - alert: ZombieCleanupFailing
    expr: zombie_cleanup_runs_total{status="failure"} > 0
    for: 90m
    severity: warning
    summary: Zombie cleanup keeps failing
    description: Run `kubectl logs -n arc-runners -l app=zombie-cleanup`.
