title: Shares of cards and DRA devices count against a queue's GPUs
basis: docs/concepts/gpus.md
peer: none
config: builtin
steps:
  - nodes:
      name: shared
      resources: {volcano.sh/vgpu-number: 20, volcano.sh/vgpu-memory: 32000, volcano.sh/vgpu-cores: 200}
      annotations: {volcano.sh/node-vgpu-register: "GPU-aaaa,10,16000,NVIDIA-T4,true,hami-core:GPU-bbbb,10,16000,NVIDIA-T4,true,hami-core:"}
  - nodes: {name: dra}
  - apply:
      - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {selectors: [{cel: {expression: 'device.driver == "gpu.nvidia.com"'}}]}}
      - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: dra},
         spec: {driver: gpu.nvidia.com, nodeName: dra, pool: {name: dra, generation: 1, resourceSliceCount: 1}, devices: [{name: g0}, {name: g1}]}}
      - {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one, namespace: default},
         spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}}
  - queue: {name: lab, capability: {gpu: 1}}
  - gang: {name: halves, queue: lab, replicas: 3, min: 1, resources: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 8000}}
  - expect: {bound: {halves: 2}}
  - gang: {name: claimed, queue: lab, pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]}}
  - expect: {bound: {claimed: 0}}
  - delete: {gang: halves}
  - expect: {bound: {claimed: 1}}
