title: A window empties its nodes when it opens, and gives them back when it closes
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - start: true
  - job: {name: train, gpu: 8}
  - expect: {bound: {train: 1}, hold: 1}
  - apply:
      apiVersion: pumice.dev/v1alpha1
      kind: Reservation
      metadata: {name: firmware}
      spec: {nodes: [n], start: now+6s, end: now+20s, evict: true}
  - expect: {bound: {train: 1}, hold: 2, within: 3}
  - expect: {bound: {train: 0}, says: {train: firmware}, within: 10}
  - expect: {bound: {train: 1}}
