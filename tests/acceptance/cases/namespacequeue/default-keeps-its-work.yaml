title: A tenant's queue under the default Queue does not stop other people's work in it
basis: docs/concepts/queues.md, where Pumice differs on purpose
peer: none   # Volcano finds a job in a queue that is no longer a leaf, and binds neither
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}]
    - plugins: [{name: predicates}, {name: capacity, enableHierarchy: true}]
steps:
  - nodes: {name: n}
  - patch: {kind: Queue, name: default, merge: {spec: {allowedNamespaces: ["*"]}}}     # as a new install has it
  - start: true
  - queue: {name: main, namespace: a}
  - expect:
      field:
        - {kind: NamespaceQueue, namespace: a, name: main, path: [spec, parent], equals: cluster/default}
        - {kind: NamespaceQueue, namespace: a, name: main, path: [status, conditions, {type: Ready}, status], equals: "True"}
      hold: 1
  - gang: {name: mine, namespace: a, queue: namespace/main}
  - gang: {name: theirs, namespace: b}
  - expect: {bound: {a/mine: 1, b/theirs: 1}, hold: 1}
