title: A node whose agent reports sick accelerators takes no GPU pod until it is well
basis: docs/concepts/health.md
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - patch: {kind: Node, name: n, subresource: status, merge: {status: {conditions: [{type: Ready, status: "True"}, {type: AcceleratedHardwareReady, status: "False", reason: NvidiaXID79Error}]}}}
  - gang: {name: train, gpu: 1}
  - expect: {bound: {train: 0}, says: {train: AcceleratedHardwareReady}}
  - patch: {kind: Node, name: n, subresource: status, merge: {status: {conditions: [{type: Ready, status: "True"}, {type: AcceleratedHardwareReady, status: "True"}]}}}
  - expect: {bound: {train: 1}}
