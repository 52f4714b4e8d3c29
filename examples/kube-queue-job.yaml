# Create it twice: the second has no pod until the first has finished.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: pi-
spec:
  suspend: true
  completions: 1
  parallelism: 1
  template:
    spec:
      containers:
      - name: pi
        image: perl:5.34.0
        command: ["sleep", "1m"]
        resources:
          requests: {cpu: 1}
          limits: {cpu: 1}
      restartPolicy: Never
