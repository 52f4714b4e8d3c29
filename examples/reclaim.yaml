# Two teams deserve 8 GPUs each. Vision has borrowed all 16, and speech takes its share back.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec: {deserved: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: speech}
spec: {deserved: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: detect
  annotations: {scheduling.volcano.sh/queue-name: vision}
spec:
  schedulerName: volcano
  nodeName: gpu-1
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: segment
  annotations: {scheduling.volcano.sh/queue-name: vision}
spec:
  schedulerName: volcano
  nodeName: gpu-2
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: transcribe}
spec:
  queue: speech
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
