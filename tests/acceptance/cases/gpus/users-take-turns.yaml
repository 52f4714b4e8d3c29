title: One user's sweep does not keep a colleague at the back of the line
basis: docs/concepts/users.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 2}
  - start: true
  - as: user-a
  - job: {name: sweep-a, gpu: 1}
  - job: {name: sweep-b, gpu: 1}
  - expect: {bound: {sweep-a+sweep-b: 2}, hold: 2}
  - job: {name: sweep-c, gpu: 1}
  - job: {name: sweep-d, gpu: 1}
  - wait: 2
  - as: user-b
  - job: {name: single, gpu: 1}
  - as: null
  - wait: 2
  - finish: sweep-a
  - expect:
      bound: {single: 1, sweep-c+sweep-d: 0}
      field: [{kind: Job, name: single, path: [metadata, annotations, pumice.dev/user], equals: user-b}]
