title: Reserved nodes take only that queue's work, and before the start only others' work that ends in time
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: kept, gpu: 8, labels: {rack: a}}
  - queue: {name: launch}
  - start: true
  - apply:
      apiVersion: pumice.dev/v1alpha1
      kind: Reservation
      metadata: {name: big-run}
      spec: {nodeSelector: {matchLabels: {rack: a}}, start: now+3600s, end: now+7200s, queues: [launch]}
  - wait: 1
  - gang: {name: endless, gpu: 1}
  - gang: {name: long, gpu: 1, annotations: {pumice.dev/max-runtime: 90m}}
  - gang: {name: short, gpu: 1, annotations: {pumice.dev/max-runtime: 30m}}
  - gang: {name: invited, queue: launch, gpu: 1}
  - expect: {bound: {short: 1, invited: 1, long: 0, endless: 0}, says: {long: big-run}}
  - delete: {kind: Reservation, name: big-run}
  - expect: {bound: {long: 1, endless: 1}}
