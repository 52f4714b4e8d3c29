title: A dry run reports its plan and touches nothing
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
        - {name: hero, arguments: {hero.dryRun: true}}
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
  - gang: {name: heavy, queue: others, replicas: 2, gpu: 4, running: [a-0, a-1]}
  - gang: {name: light, queue: others, gpu: 1, running: [b-0]}
  - gang: {name: big, queue: flagship, priority: hero, replicas: 2, gpu: 8, spec: {networkTopology: {mode: hard, highestTierAllowed: 1}}}
  - expect:
      hold: 6
      bound: {big: 0}
      evicted: {light+heavy: 0}
      says: {big: "DrainPlannedDryRun.*rack-b"}
      field:
        - {kind: Node, name: b-0, path: [spec, taints, {key: pumice.dev/drain}], absent: true}
