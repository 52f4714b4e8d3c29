title: A GPU pod that names a node or another scheduler does not get past a tenant's quota
basis: docs/reference/admission.md, Pods that Pumice does not place
peer: none
config: builtin
steps:
  - nodes: {name: n, gpu: 8}
  - queue: {name: lab, capability: {gpu: 1}, labels: {pumice.dev/tenant: lab}, allowedNamespaces: [lab]}
  - gang: {name: fair, namespace: lab, queue: lab, gpu: 1}
  - expect: {bound: {lab/fair: 1}, hold: 1}
  - refuse: {step: {pods: {name: pinned, namespace: lab, gpu: 4, pod: {nodeName: n}}}, message: quota}
  - refuse: {step: {pods: {name: other, namespace: lab, gpu: 4, pod: {schedulerName: default-scheduler}}}, message: quota}
  - pods: {name: sidecar, namespace: lab, pod: {schedulerName: default-scheduler}}     # no GPU, so not Pumice's concern
