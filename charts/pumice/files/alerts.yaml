# Prometheus alert rules for the metrics of `pumice worker` and `pumice up`. They assume one installation.
groups:
  - name: pumice
    rules:
      - alert: PumiceNoLeader
        expr: max by (role) (pumice_leading) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker leads the role {{ $labels.role }}.
          description: Read a worker's log. It says if Volcano is running, or if the Lease cannot be written.
      - alert: PumiceDown
        expr: absent(pumice_problems)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker can be scraped, so pods may not be scheduled.
          description: Check the workers' pods, and that Prometheus reaches their metrics port.
      - alert: PumiceNoScheduler
        expr: absent(pumice_leading{role="scheduler"}) and on () pumice_leading
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Only workers of other roles can be scraped, so pods may not be scheduled.
          description: Check the scheduling workers' pods, and that Prometheus reaches their metrics port.
      - alert: PumiceSessionsStalled
        expr: pumice_loop_age_seconds > 120
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The leader has not looked for work in two minutes.
          description: Its /readyz says if it is still listing the cluster. Otherwise restart it, and a standby takes over.
      - alert: PumiceBindErrors
        expr: sum(rate(pumice_binds_total{result="error"}[5m])) / sum(rate(pumice_binds_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: More than a tenth of binds fail.
          description: The leader's log has the API server's answer for each pod.
      - alert: PumiceBindsBackedUp
        expr: pumice_binds_waiting > 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Binds are decided faster than they are sent.
          description: Check the API server's latency, then raise PUMICE_API_RATE or PUMICE_BINDERS.
      - alert: PumiceConfigRefused
        expr: min by (config) (pumice_config_valid) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.config }} config is refused, and a worker that restarts will not come up.
          description: The last good one is in force. The Overview page and the log name the mistake.
      - alert: PumiceDatabaseDown
        expr: min(pumice_database_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A worker cannot write to the database. Pods still bind.
          description: Check PostgreSQL, and that `pumice migrate` has run for this release.
      - alert: PumicePublisherStalled
        expr: pumice_publisher_age_seconds > 120 and pumice_database_up == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A write to the database hangs, so pages show old data.
          description: Look for a lock or a full disk in PostgreSQL.
      - alert: PumiceNoTicks
        expr: sum(rate(pumice_ticks_total[5m])) == 0 and on () max(pumice_leading{role="scheduler"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No tick arrives, so webhooks, trend samples and pruning have paused. Pods still bind.
          description: Check Redis and the beat pod.
      - alert: PumiceStatusesBehind
        expr: pumice_statuses_owed > 1000
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Reasons reach pods late, and so do an autoscaler's signals.
          description: Raise PUMICE_STATUS_RATE.
  - name: pumice-hardware
    rules:
      - alert: PumiceNodesNotReady
        expr: max(pumice_nodes{health="not_ready"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Nodes are not ready.
          description: The Overview page names them. Repair them, or delete those that are gone for good.
      - alert: PumiceNodesSick
        expr: max by (health) (pumice_nodes{health=~"sick|quarantined"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Nodes are sick or in quarantine, and their GPUs take no work.
          description: Each node's page says why. Release a quarantined node there once it is repaired.
      - alert: PumiceQuarantineWithheld
        expr: max(pumice_nodes{health="quarantine_withheld"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A node keeps failing jobs, but Pumice may quarantine no more.
          description: Look for a cause that many nodes share. The events QuarantineWithheld name the nodes.
      - alert: PumiceNodeOutage
        expr: max(pumice_node_outage) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: So many nodes are not ready that Pumice acts on none of them.
          description: Check the network and the API server. Delete nodes that are gone for good.
      - alert: PumiceGangsBroken
        expr: max(pumice_broken_gangs) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Gangs are below their minimum and still hold GPUs.
          description: The Overview page names them, and each one's page says what it waits for.
  - name: pumice-drains
    rules:
      - alert: PumiceJobsInReservationsWay
        expr: >-
          max without (instance, pod) (pumice_reservation_jobs_in_the_way) > 0
          and max without (instance, pod) (pumice_reservation_starts_in_seconds) < 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Jobs are in the way of reservation {{ $labels.reservation }}, which starts within the hour or has started.
          description: Its status names them. Ask their owners to stop them, or set its evict.
      - alert: PumiceReservationRefused
        expr: max without (instance, pod) (pumice_reservations{phase="Refused"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A stored Reservation is refused, so its nodes are not kept.
          description: "`kubectl get reservations.pumice.dev -o wide` says which, and why."
      - alert: HeroDrainTimedOut
        expr: sum without (instance, pod) (increase(hero_drains_timed_out_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A drain timed out, so work was evicted and its hero did not start.
          description: The Drains page names the hero and the domain. Look there for pods that do not stop.
      - alert: HeroOutOfDrainAttempts
        expr: max without (instance, pod) (hero_drains_exhausted) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A hero has used all of its drain attempts.
          description: It gets no other drain until an admin retries it on the Drains page.
      - alert: HeroDrainTaintsStuck
        expr: max without (instance, pod) (hero_drain_marks_waiting) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Drain taints cannot be set or lifted, which may keep nodes idle.
          description: The Overview page gives the cluster's answer. Check that the worker may get and patch nodes.
