title: A reservation chooses the idle node, names who is in its way, refuses an overlap, and evicts without spending a retry
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: busy, gpu: 8}
  - start: true
  - job: {name: train, gpu: 8}
  - expect: {bound: {train: 1}, hold: 1}
  - nodes: {name: idle, gpu: 8}
  - wait: 1
  - apply:
      apiVersion: pumice.dev/v1alpha1
      kind: Reservation
      metadata: {name: any-one}
      spec: {nodeSelector: {}, count: 1, start: now+3600s, end: now+7200s}
  - apply:
      apiVersion: pumice.dev/v1alpha1
      kind: Reservation
      metadata: {name: that-one}
      spec: {nodes: [busy], start: now+3600s, end: now+7200s}
  - expect:
      field:
        - {kind: Reservation, name: any-one, path: [status, nodes], equals: [idle]}
        - {kind: Reservation, name: that-one, path: [status, phase], equals: Pending}
        - {kind: Reservation, name: that-one, path: [status, jobsInTheWay], equals: [default/train]}
  - refuse:
      step:
        apply:
          apiVersion: pumice.dev/v1alpha1
          kind: Reservation
          metadata: {name: late}
          spec: {nodes: [idle], start: now+5000s, end: now+9000s}
      message: overlaps reservation any-one
  - apply:
      apiVersion: pumice.dev/v1alpha1
      kind: Reservation
      metadata: {name: at-once}
      spec: {nodes: [busy], start: now+1s, end: now+600s, evict: true}
  - expect:
      bound: {train: 0}
      says: {train: at-once}
      field:
        - {kind: Reservation, name: at-once, path: [status, phase], equals: Active}
        - {kind: Job, name: train, path: [status, retryCount], absent: true}
