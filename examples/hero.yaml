# Add this to racks.yaml: a job that needs a whole rack, and may have one drained.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: hero}
value: 1000
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: flagship
  labels: {pumice.dev/hero-enabled: "true"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pretrain}
spec:
  queue: flagship
  priorityClassName: hero
  networkTopology: {mode: hard, highestTierName: rack}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
