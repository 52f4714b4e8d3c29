title: A gang that fits the cluster but no rack says that topology is the reason
basis: docs/develop/architecture.md, reasons are data
peer: none                 # Volcano holds the gang too, but says only NotEnoughResources
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: binpack}, {name: network-topology-aware}]
steps:
  - nodes: {name: a, count: 2, gpu: 8, labels: {rack: a}}
  - nodes: {name: b, count: 2, gpu: 8, labels: {rack: b}}
  - apply:
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-a},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^a-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: rack-b},
         spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "^b-"}}}]}}
      - {apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: block-ab},
         spec: {tier: 2, members: [
           {type: HyperNode, selector: {exactMatch: {name: rack-a}}}, {type: HyperNode, selector: {exactMatch: {name: rack-b}}}]}}
  - gang: {name: wide, replicas: 3, gpu: 8, spec: {networkTopology: {mode: hard, highestTierAllowed: 1}}}
  - expect: {bound: {wide: 0}, says: {wide: 'tier|topolog|hypernode|rack-'}}
  - patch: {kind: PodGroup, name: wide, merge: {spec: {networkTopology: {highestTierAllowed: 2}}}}
  - expect: {bound: {wide: 3}}
