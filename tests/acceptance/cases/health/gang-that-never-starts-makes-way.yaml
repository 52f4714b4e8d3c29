title: A gang whose pods do not come up in time gives its GPUs to the next job
basis: docs/concepts/health.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - kubelet: {node: n, is: stalling}
  - queue: {name: lab, annotations: {pumice.dev/ready-timeout: 6s}}
  - start: true
  - job: {name: stuck, queue: lab, replicas: 2, gpu: 4}
  - expect: {bound: {stuck: 2}, hold: 1}
  - kubelet: {node: n, is: well}
  - job: {name: next, queue: lab, gpu: 8}
  - expect: {bound: {next: 1, stuck: 0}, within: 30}
