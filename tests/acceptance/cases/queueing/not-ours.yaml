title: A job that Kueue or its user suspended stays suspended, also after a restart
basis: docs/concepts/job-queueing.md, which jobs
peer: none
steps:
  - nodes: {name: n}
  - apply:
      - {apiVersion: scheduling.sigs.k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: team}, spec: {max: {cpu: 1}}}
      - {apiVersion: v1, kind: ResourceQuota, metadata: {name: plain, namespace: other}, spec: {hard: {cpu: 8}}}     # not labelled
      - &job
        apiVersion: batch/v1
        kind: Job
        metadata: {name: a-kueue, labels: {kueue.x-k8s.io/queue-name: main}}
        spec:
          suspend: true
          template:
            spec: {schedulerName: volcano, restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}
      - {<<: *job, metadata: {name: b-opted-out, labels: {pumice.dev/job-queueing: "false"}}}
      - {<<: *job, metadata: {name: c-no-quota, namespace: other}}
      - {<<: *job, metadata: {name: first}}
      - {<<: *job, metadata: {name: second}}
  - expect: {bound: {first: 1}, pods: {second: 0}, count: [{kind: QueueUnit, is: 2}]}

  # The user pauses the running job. Its quota passes on, and free quota does not resume it.
  - patch: {kind: Job, name: first, merge: {spec: {suspend: true}}}
  - expect: {pods: {first: 0}, bound: {second: 1}, hold: 1}
  - restart: true
  - finish: second
  - expect:
      field: [{kind: QueueUnit, name: job-second, path: [status, phase], equals: Succeed}]
      pods: {first: 0, a-kueue: 0, b-opted-out: 0, other/c-no-quota: 0}
      hold: 5
