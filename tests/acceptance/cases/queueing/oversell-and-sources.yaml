title: The oversell rate stretches an elastic quota, but not its job count and not a ResourceQuota
basis: upstream/background/004, oversellrate; docs/concepts/job-queueing.md
peer: none
discovery: |
  jobQueueing: {oversellRate: 2}
steps:
  - nodes: {name: n}
  - apply:
      - &quota {apiVersion: scheduling.sigs.k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: q, namespace: sold}, spec: {max: {cpu: 1}}}
      - {<<: *quota, metadata: {name: q, namespace: counted}, spec: {max: {cpu: 8, kube-queue/max-jobs: 1}}}
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: q, namespace: hard, labels: {pumice.dev/job-queueing: "true"}}
        spec: {hard: {requests.cpu: 1}}
      - &job
        apiVersion: batch/v1
        kind: Job
        metadata: {name: a, namespace: sold}
        spec:
          suspend: true
          template:
            spec: {schedulerName: volcano, restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}
      - {<<: *job, metadata: {name: b, namespace: sold}}
      - {<<: *job, metadata: {name: c, namespace: sold}}
      - {<<: *job, metadata: {name: a, namespace: counted}}
      - {<<: *job, metadata: {name: b, namespace: counted}}
      - {<<: *job, metadata: {name: a, namespace: hard}}
      - {<<: *job, metadata: {name: b, namespace: hard}}
  - expect:
      within: 40
      bound: {sold/a: 1, sold/b: 1, counted/a: 1, hard/a: 1}
      pods: {sold/c: 0, counted/b: 0}
      field: [{kind: Job, namespace: hard, name: b, path: [spec, suspend], equals: true}]
  - delete: {kind: Job, namespace: counted, name: a}
  - patch: {kind: ElasticQuota, namespace: sold, name: q, merge: {spec: {max: {cpu: 1500m}}}}
  - expect: {within: 40, bound: {sold/c: 1, counted/b: 1}, hold: 1}
