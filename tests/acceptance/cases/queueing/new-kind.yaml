title: A job kind that only the config describes is queued like any other
basis: upstream/background/004, extensions; docs/concepts/job-queueing.md
peer: none
discovery: |
  jobQueueing:
    kinds:
      - apiVersion: example.com/v1
        kind: Render
        suspend: spec.hold
        podSets: [{template: spec.template, count: self.spec.workers}]
        running: self.status.phase == "Busy"
        succeeded: self.status.phase == "Done"
        failed: self.status.phase == "Lost"
steps:
  - start: true
  - apply:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: renders.example.com}
        spec:
          group: example.com
          scope: Namespaced
          names: {kind: Render, plural: renders}
          versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
      - {apiVersion: scheduling.sigs.k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: team}, spec: {max: {nvidia.com/gpu: 8}}}
      - &render
        apiVersion: example.com/v1
        kind: Render
        metadata: {name: a}
        spec: {hold: true, workers: 3, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 2}}}]}}}
      - {<<: *render, metadata: {name: b}}
  - expect:
      within: 45
      field:
        - {kind: Render, name: a, path: [spec, hold], equals: false}
        - {kind: Render, name: b, path: [spec, hold], equals: true}
        - {kind: QueueUnit, name: render-b, path: [spec, resource, nvidia.com/gpu], equals: 6}
  - patch: {kind: Render, name: a, merge: {status: {phase: Lost}}}
  - expect:
      field:
        - {kind: QueueUnit, name: render-a, path: [status, phase], equals: Failed}
        - {kind: Render, name: b, path: [spec, hold], equals: false}
      hold: 1
