title: Jobs get past a node that rejects every pod, and it is quarantined
basis: docs/concepts/health.md
peer: none
config: builtin
steps:
  - nodes: {name: bad, gpu: 8}
  - kubelet: {node: bad, is: rejecting}
  - nodes: {name: good, count: 2, gpu: 8, unschedulable: true}
  - start: true
  - job: {name: a, gpu: 1, spec: &retry {maxRetry: 100, policies: [{event: PodFailed, action: RestartJob}]}}
  - job: {name: b, gpu: 1, spec: *retry}
  - job: {name: c, gpu: 1, spec: *retry}
  - wait: 3
  - patch: {kind: Node, name: good-0, merge: {spec: {unschedulable: false}}}
  - patch: {kind: Node, name: good-1, merge: {spec: {unschedulable: false}}}
  - expect:
      bound: {a+b+c: 3}
      within_nodes: {a+b+c: [good-*]}
      field: [{kind: Node, name: bad, path: [spec, taints, {key: pumice.dev/quarantine}, effect], equals: NoSchedule}]
      within: 40
