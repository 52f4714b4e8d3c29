title: A queue's limit for each user holds, whatever name a user writes
basis: docs/concepts/users.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - queue: {name: lab, annotations: {pumice.dev/user-capability: '{"nvidia.com/gpu": 2}'}}
  - start: true
  - as: user-a
  - job: {name: first, queue: lab, gpu: 2}
  - expect: {bound: {first: 1}, hold: 1}
  - job: {name: forged, queue: lab, gpu: 2, annotations: {pumice.dev/user: user-c}}
  - as: user-b
  - job: {name: other, queue: lab, gpu: 2}
  - expect: {bound: {forged: 0, other: 1}}
