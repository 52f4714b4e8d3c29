title: A hard limit that names no known tier holds the gang until that tier exists
basis: docs/develop/architecture.md, never guess
peer: none                 # Volcano drops the limit and binds across racks
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: binpack}, {name: network-topology-aware}]
steps:
  - nodes: {name: a, count: 1, gpu: 8, labels: {rack: a}}
  - nodes: {name: b, count: 1, gpu: 8, labels: {rack: b}}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-a},
         spec: {tier: 1, tierName: rack, members: [{type: Node, selector: {regexMatch: {pattern: "^a-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-b},
         spec: {tier: 1, tierName: rack, members: [{type: Node, selector: {regexMatch: {pattern: "^b-"}}}]}}
  - gang: {name: train, replicas: 2, gpu: 8, spec: {networkTopology: {mode: hard, highestTierName: block}}}
  - gang: {name: plain}
  - expect: {bound: {train: 0, plain: 1}, says: {train: 'tier.*block|block.*tier'}}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: block-ab},
         spec: {tier: 2, tierName: block, members: [
           {type: HyperNode, selector: {exactMatch: {name: rack-a}}}, {type: HyperNode, selector: {exactMatch: {name: rack-b}}}]}}
  - expect: {bound: {train: 2}}
