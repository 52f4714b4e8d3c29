title: A tenant's own annotation keeps its deserved GPUs, and none that it borrows
basis: docs/concepts/queues.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: lab, deserved: {gpu: 8}, labels: {pumice.dev/tenant: lab}, allowedNamespaces: [lab]}
  - queue: {name: prod, deserved: {gpu: 8}}
  - gang: {name: one, namespace: lab, queue: lab, gpu: 8, running: [n-0], podAnnotations: &shield {volcano.sh/preemptable: "false"}}
  - gang: {name: two, namespace: lab, queue: lab, gpu: 8, running: [n-1], podAnnotations: *shield}
  - gang: {name: owed, queue: prod, gpu: 8}
  - expect: {bound: {owed: 1, lab/one+lab/two: 1}}
