title: A Job keeps its place over a restart, and another tenant is not told whose the room is
basis: docs/concepts/time.md, who has room kept
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: lab, labels: {pumice.dev/tenant: lab}, allowedNamespaces: [lab], capability: {gpu: 32}}
  - queue: {name: guest, labels: {pumice.dev/tenant: guest}, allowedNamespaces: [guest], capability: {gpu: 32}}
  - gang: {name: old, namespace: lab, queue: lab, gpu: 8, annotations: {pumice.dev/max-runtime: 2h}}
  - expect: {bound: {lab/old: 1}, hold: 0}
  - job: {name: big, namespace: lab, queue: lab, replicas: 2, gpu: 8}
  - expect: {says: {lab/big: kept for it}, hold: 0}
  - gang: {name: later, namespace: guest, queue: guest, gpu: 1}
  - expect: {bound: {guest/later: 0}, says: {guest/later: kept for another team's job}, hold: 1}
  - restart: true
  - job: {name: short, namespace: guest, queue: guest, gpu: 4, annotations: {pumice.dev/max-runtime: 20m}}
  - expect: {bound: {guest/short: 1, guest/later: 0}, within: 60}
  - finish: guest/short
  - finish: lab/old
  - expect: {bound: {lab/big: 2, guest/later: 0}}
