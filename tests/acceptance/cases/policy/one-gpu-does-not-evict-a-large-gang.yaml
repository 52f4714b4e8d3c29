title: Of two queues that borrow, the one whose victim loses least gives way
basis: docs/concepts/queues.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 5, gpu: 8}
  - priority: {name: low, value: 10}
  - priority: {name: normal, value: 100}
  - queue: {name: a, deserved: {gpu: 8}}
  - queue: {name: b, deserved: {gpu: 4}}
  - queue: {name: owed, deserved: {gpu: 28}}
  - gang: {name: train, queue: a, priority: low, replicas: 3, gpu: 8, running: [n-0, n-1, n-2]}
  - gang: {name: keep, queue: a, priority: normal, gpu: 8, running: [n-3]}
  - pods: {name: small, queue: b, priority: normal, replicas: 8, gpu: 1, running: [n-4, n-4, n-4, n-4, n-4, n-4, n-4, n-4]}
  - start: true
  - wait: 2
  - gang: {name: tiny, queue: owed, gpu: 1}
  - expect: {bound: {tiny: 1}, evicted: {small: 1, train: 0}}
