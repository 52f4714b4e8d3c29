title: Room that comes free is kept for the large job that has waited, although no run time is known
basis: docs/concepts/time.md
peer: none
config: builtin
steps:
  - nodes: {name: n, count: 2, gpu: 8}
  - queue: {name: lab, annotations: {pumice.dev/reserve-after: 1s}}
  - gang: {name: left, queue: lab, gpu: 8, running: [n-0]}
  - gang: {name: right, queue: lab, gpu: 8, running: [n-1]}
  - gang: {name: big, queue: lab, replicas: 2, gpu: 8}
  - expect: {bound: {big: 0}}
  - gang: {name: small, queue: lab, gpu: 1}
  - finish: left
  - expect: {bound: {small: 0}, says: {small: kept|reserved}}
  - finish: right
  - expect: {bound: {big: 2, small: 0}}
