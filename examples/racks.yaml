# Two racks of two nodes, each with a small pod in it, and a job that needs a whole rack.
apiVersion: v1
kind: Node
metadata: {name: a-1}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: a-2}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: b-1}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: b-2}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-a}
spec:
  tier: 1
  tierName: rack
  members: [{type: Node, selector: {regexMatch: {pattern: "^a-"}}}]
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-b}
spec:
  tier: 1
  tierName: rack
  members: [{type: Node, selector: {regexMatch: {pattern: "^b-"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  schedulerName: volcano
  nodeName: a-1
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 1}}}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: evaluate}
spec:
  schedulerName: volcano
  nodeName: b-1
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 4}}}]
status: {phase: Running}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  networkTopology: {mode: hard, highestTierName: rack}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
