title: At its limit a batch Job fails, and a Deployment goes to the back of the line, in a config that knows no time
basis: docs/concepts/time.md
peer: none
steps:
  - nodes: {name: n, cpu: 3}
  - start: true
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, annotations: &limit {pumice.dev/max-runtime: 10s}}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: &pod {schedulerName: volcano, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: sweep, annotations: *limit}
        spec: {template: {spec: {<<: *pod, restartPolicy: Never}}}
  - gang: {name: kept, cpu: 1, annotations: *limit}
  - expect: {bound: {web: 1, sweep: 1, kept: 1}, hold: 0}
  - patch: {kind: PodGroup, name: kept, merge: {metadata: {annotations: {pumice.dev/runtime-extension: 1h}}}}
  - gang: {name: next, replicas: 2, min: 1, cpu: 1}
  - expect:
      within: 40
      bound: {web: 0, sweep: 0, kept: 1, next: 2}
      field: [{kind: Job, name: sweep, path: [status, conditions, 0, reason], equals: DeadlineExceeded}]
