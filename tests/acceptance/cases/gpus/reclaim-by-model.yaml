title: A team takes back its share of the scarce model from one that is within its total
basis: docs/concepts/gpus.md
peer: none
config: builtin
steps:
  - nodes: {name: h, count: 2, gpu: 8, labels: {nvidia.com/gpu.product: H100}}
  - nodes: {name: a, count: 2, gpu: 8, labels: {nvidia.com/gpu.product: A100}}
  - queue: {name: vision, deserved: &share {gpu: 16, gpu.pumice.dev/H100: 8, gpu.pumice.dev/A100: 8}}
  - queue: {name: speech, deserved: *share}
  - gang: {name: one, queue: vision, gpu: 8, running: [h-0]}
  - gang: {name: two, queue: vision, gpu: 8, running: [h-1]}
  - gang: {name: owed, queue: speech, gpu: 8, pod: {nodeSelector: {nvidia.com/gpu.product: H100}}}
  - expect: {bound: {owed: 1, one+two: 1}}
