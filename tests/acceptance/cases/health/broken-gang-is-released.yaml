title: A gang that cannot be made whole in time gives up its other GPUs, and starts again when it can
basis: docs/concepts/health.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: lab, annotations: {pumice.dev/repair-timeout: 5s}}
  - start: true
  - job: {name: ring, queue: lab, replicas: 2, gpu: 8}
  - expect: {bound: {ring: 2}, within_nodes: {ring-w-1: [n-1]}, hold: 1}
  - patch: {kind: Node, name: n-1, merge: {spec: {unschedulable: true}}}
  - wait: 1
  - delete: {kind: Pod, name: ring-w-1}
  - expect: {bound: {ring: 0}, within: 30}
  - patch: {kind: Node, name: n-1, merge: {spec: {unschedulable: false}}}
  - expect: {bound: {ring: 2}, within: 30}
