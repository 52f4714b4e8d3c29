title: A reclaimed Job spends no retry, and goes before one that was submitted after it
basis: docs/concepts/jobs.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: a, deserved: {gpu: 8}}
  - queue: {name: b, deserved: {gpu: 8}}
  - start: true
  - job: {name: first, queue: a, replicas: 2, gpu: 8, spec: {maxRetry: 1, policies: [{event: PodEvicted, action: RestartJob}]}}
  - expect: {bound: {first: 2}, hold: 2}
  - job: {name: later, queue: a, replicas: 2, gpu: 8}
  - wait: 2
  - gang: {name: owed, queue: b, gpu: 1}
  - expect: {bound: {owed: 1, first: 0}}
  - delete: {gang: owed}
  - expect: {bound: {first: 2, later: 0}}
