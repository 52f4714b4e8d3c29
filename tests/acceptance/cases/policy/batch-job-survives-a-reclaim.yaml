title: A batch Job is not failed by a reclaim
basis: docs/reference/workloads.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - queue: {name: a}
  - queue: {name: b, deserved: {gpu: 8}}
  - start: true
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: sweep}
      spec:
        parallelism: 8
        completions: 8
        template:
          metadata: {annotations: {scheduling.volcano.sh/queue-name: a}}
          spec: {schedulerName: volcano, restartPolicy: Never, containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 1}}}]}
  - expect: {bound: {sweep: 8}, hold: 1}
  - gang: {name: owed, queue: b, gpu: 8}
  - expect: {bound: {owed: 1, sweep: 0}, hold: 5}
  - delete: {gang: owed}
  - expect: {bound: {sweep: 8}, within: 30}
