title: A Job ends at its queue's default limit, and may not ask for more than the greatest
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - queue: {name: debug, annotations: {pumice.dev/default-runtime: 6s, pumice.dev/max-runtime: 1h}}
  - start: true
  - job: {name: plain, queue: debug, gpu: 1}
  - job: {name: longer, queue: debug, gpu: 1, annotations: {pumice.dev/max-runtime: 30m}}
  - job: {name: free, gpu: 1}
  - expect: {bound: {plain+longer+free: 3}, hold: 1}
  - expect:
      bound: {plain: 0, longer: 1, free: 1}
      field:
        - {kind: Job, name: plain, path: [status, state, phase], equals: Terminated}
        - {kind: Job, name: plain, path: [status, state, reason], equals: TimeLimit}
  - refuse: {step: {job: {name: greedy, queue: debug, gpu: 1, annotations: {pumice.dev/max-runtime: 2h}}}, message: 1h}
