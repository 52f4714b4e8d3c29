title: A limit on one model holds, and a job that takes any model goes to another
basis: docs/concepts/gpus.md
peer: none
config: builtin
steps:
  - nodes: {name: h, count: 2, gpu: 8, labels: {nvidia.com/gpu.product: H100}}
  - nodes: {name: a, count: 2, gpu: 8, labels: {nvidia.com/gpu.product: A100}}
  - queue: {name: lab, capability: {gpu.pumice.dev/H100: 8, gpu.pumice.dev/A100: 8}}
  - gang: {name: first, queue: lab, gpu: 8, pod: &h100 {nodeSelector: {nvidia.com/gpu.product: H100}}}
  - expect: {bound: {first: 1}, hold: 1}
  - gang: {name: second, queue: lab, gpu: 8, pod: *h100}
  - gang: {name: any, queue: lab, gpu: 8}
  - expect:
      bound: {second: 0, any: 1}
      within_nodes: {any: [a-*]}
      says: {second: H100}
      field: [{kind: Queue, name: lab, path: [status, allocated, gpu.pumice.dev/H100], equals: 8}]
