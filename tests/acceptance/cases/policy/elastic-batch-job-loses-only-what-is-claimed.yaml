title: A batch Job with no retry to spare survives the loss of some of its pods, and then of all
basis: docs/reference/workloads.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 4}
  - queue: {name: a}
  - queue: {name: b, deserved: {gpu: 4}}
  - start: true
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: sweep}
      spec:
        parallelism: 4
        completions: 4
        backoffLimit: 0
        template:
          metadata: {annotations: {scheduling.volcano.sh/queue-name: a}}
          spec: {schedulerName: volcano, restartPolicy: Never, containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 1}}}]}
  - expect: {bound: {sweep: 4}, hold: 1}
  - gang: {name: small, queue: b, gpu: 1}
  - expect: {bound: {small: 1, sweep: 3}, evicted: {sweep: 1}, pods: {sweep: 4}}
  - delete: {gang: small}
  - expect: {bound: {sweep: 4}, hold: 2}
  - gang: {name: large, queue: b, gpu: 4}
  - expect: {bound: {large: 1, sweep: 0}, hold: 0}
  - restart: true
  - delete: {gang: large}
  - expect: {bound: {sweep: 4}, within: 40}
  - finish: sweep
  - expect: {field: [{apiVersion: batch/v1, kind: Job, name: sweep, path: [status, succeeded], equals: 4}], hold: 1}
