title: A Job whose node has died runs again on others, although its pod is stuck terminating
basis: docs/concepts/health.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - start: true
  - job: {name: ring, replicas: 2, gpu: 8, pod: {terminationGracePeriodSeconds: 1}, spec: {policies: [{event: PodEvicted, action: RestartJob}]}}
  - expect: {bound: {ring: 2}, within_nodes: {ring-w-1: [n-1]}, hold: 1}
  - nodes: {name: spare, gpu: 8}
  - kubelet: {node: n-1, is: dead, since: now-600s}
  - delete: {kind: Pod, name: ring-w-1}          # as Kubernetes does five minutes after the taint
  - expect: {bound: {ring: 2}, within_nodes: {ring: [n-0, spare]}, within: 60}
