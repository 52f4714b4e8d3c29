title: Kept room is lent to a job that will be gone in time, and to no other
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: lab, annotations: {pumice.dev/reserve-after: 1s}}
  - gang: {name: old, queue: lab, gpu: 8, annotations: {pumice.dev/max-runtime: 2h}}
  - expect: {bound: {old: 1}, hold: 1}
  - gang: {name: big, queue: lab, replicas: 2, gpu: 8, annotations: {pumice.dev/max-runtime: 1h}}
  - expect: {bound: {big: 0}}
  - gang: {name: long, queue: lab, gpu: 4, annotations: {pumice.dev/max-runtime: 10h}}
  - gang: {name: short, queue: lab, gpu: 4, annotations: {pumice.dev/max-runtime: 20m}}
  - expect: {bound: {short: 1, long: 0}}
  - finish: short
  - finish: old
  - expect: {bound: {big: 2, long: 0}}
