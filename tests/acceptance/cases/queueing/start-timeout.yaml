title: A released job whose pods no scheduler places goes back in line and stops blocking the next
basis: upstream/background/004, dequeue and execution; docs/concepts/job-queueing.md
peer: none
discovery: |
  jobQueueing: {startTimeout: 10s, retryDelay: 5m}
steps:
  - nodes: {name: n}
  - start: true
  - apply:
      - apiVersion: scheduling.sigs.k8s.io/v1alpha1
        kind: ElasticQuota
        metadata: {name: team, labels: {kube-queue/queue-policy: Block}}
        spec: {max: {cpu: 1}}
      - &job
        apiVersion: batch/v1
        kind: Job
        metadata: {name: first}     # for the default scheduler, which does not run here
        spec:
          suspend: true
          template: {spec: &pod {restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}}
      - {<<: *job, metadata: {name: second}, spec: {suspend: true, template: {spec: {<<: *pod, schedulerName: volcano}}}}
  - expect:
      pods: {first: 1, second: 0}
      bound: {first: 0}
      field: [{kind: QueueUnit, name: job-first, path: [status, phase], equals: Dequeued}]
      hold: 2
  - expect:
      within: 30
      pods: {first: 0}
      bound: {second: 1}
      field:
        - {kind: Job, name: first, path: [spec, suspend], equals: true}
        - {kind: QueueUnit, name: job-first, path: [status, phase], equals: Enqueued}
        - {kind: QueueUnit, name: job-first, path: [status, attempts], equals: 1}
      hold: 12     # longer than the timeout, which a running job never meets
