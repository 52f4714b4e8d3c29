title: A borrower gets its least run time before it is reclaimed
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - queue: {name: guest, annotations: {pumice.dev/min-runtime: 15s}}
  - queue: {name: owner, deserved: {gpu: 8}}
  - gang: {name: visit, queue: guest, gpu: 8}
  - expect: {bound: {visit: 1}, hold: 0}
  - gang: {name: owed, queue: owner, gpu: 8}
  - expect: {bound: {visit: 1, owed: 0}, hold: 7, within: 8}
  - expect: {bound: {visit: 0, owed: 1}}
