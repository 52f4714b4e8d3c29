title: Round lets a small job pass, Block does not, and Priority offers freed quota to the highest first
basis: upstream/background/004, queue strategies; docs/concepts/job-queueing.md
peer: none
steps:
  - nodes: {name: n}
  - priority: {name: high, value: 100}
  - apply:
      apiVersion: scheduling.sigs.k8s.io/v1beta1
      kind: ElasticQuotaTree
      metadata: {name: tree, namespace: kube-system}
      spec:
        root:
          name: root
          children:
            - {name: round, max: {cpu: 3}, namespaces: [round]}
            - {name: block, max: {cpu: 3}, namespaces: [block], attributes: {kube-queue/queue-policy: Block}}
            - {name: strict, max: {cpu: 3}, namespaces: [strict], attributes: {kube-queue/queue-policy: Priority}}
  - apply:
      - &job
        apiVersion: batch/v1
        kind: Job
        metadata: {name: a, namespace: round}
        spec: &two
          suspend: true
          parallelism: 2
          template:
            spec: &pod {schedulerName: volcano, restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}
      - {<<: *job, metadata: {name: a, namespace: block}}
      - {<<: *job, metadata: {name: a, namespace: strict}}
  - expect: {bound: {round/a: 2, block/a: 2, strict/a: 2}, hold: 0}

  # Each quota has one CPU left. The b and urgent jobs need two; the c jobs need one.
  - apply:
      - {<<: *job, metadata: {name: b, namespace: round}}
      - {<<: *job, metadata: {name: b, namespace: block}}
      - {<<: *job, metadata: {name: b, namespace: strict}}
  - wait: 2
  - apply:
      - {<<: *job, metadata: {name: urgent, namespace: strict}, spec: {<<: *two, template: {spec: {<<: *pod, priorityClassName: high}}}}
      - {<<: *job, metadata: {name: c, namespace: round}, spec: &one {<<: *two, parallelism: 1}}
      - {<<: *job, metadata: {name: c, namespace: block}, spec: *one}
      - {<<: *job, metadata: {name: c, namespace: strict}, spec: *one}
  - expect:
      bound: {round/c: 1, strict/c: 1}
      pods: {round/b: 0, block/b: 0, block/c: 0, strict/b: 0, strict/urgent: 0}
  - finish: round/a
  - finish: block/a
  - finish: strict/a
  - expect: {bound: {round/b: 2, block/b: 2, block/c: 1, strict/urgent: 2}, pods: {strict/b: 0}}
