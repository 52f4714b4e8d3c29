title: A drain that times out gives its rack back and does not move on to the next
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
        - {name: hero, arguments: {hero.drainTimeout: 8s}}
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
  - gang: {name: stuck, queue: others, gpu: 1, running: [b-0]}
  - patch: {kind: Pod, name: stuck-0, merge: {metadata: {finalizers: [example.com/never-exits]}}}
  - gang: {name: big, queue: flagship, priority: hero, replicas: 2, gpu: 8, spec: {networkTopology: {mode: hard, highestTierAllowed: 1}}}
  - expect:
      within: 40
      hold: 12
      says: {big: DrainTimedOut}
      evicted: {stuck: 1, heavy: 0}
      field:
        - {kind: Node, name: a-0, path: [spec, taints, {key: pumice.dev/drain}], absent: true}
        - {kind: Node, name: b-1, path: [spec, taints, {key: pumice.dev/drain}], absent: true}
