title: The hero class drains nothing until an admin has opted its queue in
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
  - patch: {kind: Queue, name: flagship, merge: {metadata: {labels: {pumice.dev/hero-enabled: null}}}}
  - gang: {name: small, queue: others, replicas: 2, min: 1, gpu: 1, running: [a-0, b-0]}
  - gang: {name: big, queue: flagship, priority: hero, replicas: 2, gpu: 8, spec: {networkTopology: {mode: hard, highestTierAllowed: 1}}}
  - expect: {hold: 6, bound: {big: 0}, evicted: {small: 0}}
  - patch: {kind: Queue, name: flagship, merge: {metadata: {labels: {pumice.dev/hero-enabled: "true"}}}}
  - expect: {within: 40, bound: {big: 2}, evicted: {small: 1}}
