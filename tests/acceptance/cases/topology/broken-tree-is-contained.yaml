title: A rack claimed by two parents does not stop gangs in the sound part of the tree
basis: docs/develop/architecture.md, never guess
peer: none                 # Volcano stops placing every gang that has a topology
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: binpack}, {name: network-topology-aware}]
steps:
  - nodes: {name: a, count: 1, gpu: 8, labels: {rack: a}}
  - nodes: {name: b, count: 1, gpu: 8, labels: {rack: b}}
  - nodes: {name: c, count: 1, gpu: 8, labels: {rack: c}}
  - nodes: {name: d, count: 2, gpu: 8, labels: {rack: d}}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-a},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^a-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-b},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^b-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-c},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^c-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-d},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^d-"}}}]}}
  - gang: {name: plain}
  - expect: {bound: {plain: 1}}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: block-ab},
         spec: {tier: 2, members: [
           {type: HyperNode, selector: {exactMatch: {name: rack-a}}}, {type: HyperNode, selector: {exactMatch: {name: rack-b}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: block-bc},
         spec: {tier: 2, members: [
           {type: HyperNode, selector: {exactMatch: {name: rack-b}}}, {type: HyperNode, selector: {exactMatch: {name: rack-c}}}]}}
  - wait: 2
  - gang: {name: train, replicas: 2, gpu: 8, spec: {networkTopology: {mode: hard, highestTierAllowed: 1}}}
  - expect: {bound: {train: 2}, within_nodes: {train: [d-*]}}
