# Two nodes, two teams and three jobs, of which one waits for quota.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec:
  capability: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: speech}
spec:
  capability: {nvidia.com/gpu: 8}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: detect}
spec:
  queue: vision
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: segment}
spec:
  queue: vision
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: transcribe}
spec:
  queue: speech
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}
