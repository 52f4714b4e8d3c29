title: A card registered as unhealthy gets no pod
basis: docs/reference/devices.md
peer: none                 # Volcano ignores the health field and binds both pods
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins: [{name: predicates}, {name: capacity}, {name: binpack}, {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}]
steps:
  - nodes: {name: plain}
  - gang: {name: warm-up}
  - expect: {bound: {warm-up: 1}, hold: 0}         # Volcano reads a node's devices only after its first session
  - nodes:
      name: t4
      resources: {volcano.sh/vgpu-number: 20, volcano.sh/vgpu-memory: 32000, volcano.sh/vgpu-cores: 200}
      annotations: {volcano.sh/node-vgpu-register: "GPU-aaaa,10,16000,NVIDIA-T4,true,hami-core:GPU-bbbb,10,16000,NVIDIA-T4,false,hami-core:"}
  - gang: {name: whole, replicas: 2, min: 1, resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 16000}}
  - expect: {bound: {whole: 1}}
  - patch:
      kind: Node
      name: t4
      merge:
        metadata:
          annotations: {volcano.sh/node-vgpu-register: "GPU-aaaa,10,16000,NVIDIA-T4,true,hami-core:GPU-bbbb,10,16000,NVIDIA-T4,true,hami-core:"}
  - expect: {bound: {whole: 2}}
