# Prometheus alert rules for the metrics of `pumice worker` and `pumice up`.
groups:
  - name: pumice-drains
    rules:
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
