alerts:
  - alert: HarborCacheRecoveryFailing
    # Failed Jobs stay on record, so a later success has to end the alert.
    expr: >-
      kube_job_status_failed{namespace="harbor-system", job_name=~"harbor-cache-recovery-.+"} > 0
      unless on (namespace, job_name) (
      kube_job_status_start_time{namespace="harbor-system"} < on (namespace) group_left ()
      kube_cronjob_status_last_successful_time{cronjob="harbor-cache-recovery"}
      )
    for: 15m
    severity: critical
    summary: "{{ $labels.job_name }} failed, and no run has succeeded since"
    description: Run `kubectl logs -n harbor-system job/{{ $labels.job_name }}`.
  - alert: HarborCacheRecoveryOOM
    expr: >-
      kube_pod_container_status_terminated_reason{container="harbor-cache-recovery", reason="OOMKilled"} == 1
    for: 10m
    severity: warning
    summary: "{{ $labels.pod }} ran out of memory"
    description: It lists every pod of the cluster. Look for a pile of leftover pods.
  - alert: HarborCacheRecoveryStale
    # Counts from its creation if it never succeeded, and spares a slow schedule that is on time.
    expr: >-
      time() - (
      kube_cronjob_status_last_successful_time{cronjob="harbor-cache-recovery"}
      or kube_cronjob_created{cronjob="harbor-cache-recovery"}
      ) > 1800
      unless (
      kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time
      and kube_cronjob_next_schedule_time > time()
      )
    for: 5m
    severity: warning
    summary: Harbor cache recovery last succeeded {{ $value | humanizeDuration }} ago
    description: Run `kubectl describe cronjob -n harbor-system harbor-cache-recovery`.
