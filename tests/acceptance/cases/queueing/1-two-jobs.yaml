title: Of two suspended Jobs under a one-CPU quota, one runs and the other follows it
basis: upstream/background/004, the demo; docs/concepts/job-queueing.md
peer: none
steps:
  - nodes: {name: n}
  - start: true
  - apply:
      apiVersion: scheduling.sigs.k8s.io/v1beta1
      kind: ElasticQuotaTree
      metadata: {name: elasticquotatree, namespace: kube-system}
      spec:
        root:
          name: root
          max: &quota {cpu: 1, memory: 1Gi}
          min: *quota
          children: [{name: child-1, max: *quota, namespaces: [default]}]
  - expect: {count: [{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: Queue, is: 1}], hold: 0}
  - apply:
      - &job
        apiVersion: batch/v1
        kind: Job
        metadata: {name: pi-1}
        spec:
          suspend: true
          completions: 1
          parallelism: 1
          template:
            spec:
              schedulerName: volcano     # the demo has none, but no other scheduler runs here
              restartPolicy: Never
              containers: [{name: pi, image: "perl:5.34.0", resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]
      - {<<: *job, metadata: {name: pi-2}}
  - expect:
      bound: {pi-1: 1}
      pods: {pi-2: 0}
      field:
        - {kind: QueueUnit, name: job-pi-1, path: [status, phase], equals: Running}
        - {kind: QueueUnit, name: job-pi-2, path: [status, phase], equals: Enqueued}
        - {kind: QueueUnit, name: job-pi-2, path: [status, message], matches: cpu|CPU}
        - {kind: QueueUnit, name: job-pi-2, path: [spec, queue], equals: root-child-1}
  - finish: pi-1
  - expect: {bound: {pi-2: 1}, field: [{kind: QueueUnit, name: job-pi-1, path: [status, phase], equals: Succeed}], hold: 1}
