title: A drain taint whose hero is gone is lifted, and other taints stay
basis: docs/concepts/drains.md; coreweave/kueue-hero-workload-controller
peer: none
config: |
  actions: "enqueue, allocate, drain, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins:
        - {name: predicates}
        - {name: capacity}
        - {name: network-topology-aware}
        - {name: hero, arguments: {}}
steps:
  - nodes: {name: a, count: 2, gpu: 8}
  - nodes: {name: b, count: 2, gpu: 8}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-a},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^a-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-b},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^b-"}}}]}}
  - priority: {name: hero, value: 1000}
  - queue: {name: flagship, labels: {pumice.dev/hero-enabled: "true"}, deserved: {gpu: 16}}
  - queue: {name: others, deserved: {gpu: 16}, reclaimable: false}
  - patch:
      kind: Node
      name: b-0
      merge:
        metadata: {annotations: {pumice.dev/drain-owner: default/long-gone}}
        spec: {taints: [{key: pumice.dev/drain, value: flagship, effect: NoSchedule}, {key: example.com/rma, effect: NoSchedule}]}
  - expect:
      within: 40
      field:
        - {kind: Node, name: b-0, path: [spec, taints, {key: pumice.dev/drain}], absent: true}
        - {kind: Node, name: b-0, path: [spec, taints, {key: example.com/rma}, effect], equals: NoSchedule}
